"""Models and solvers that are named on the command line, as NAME=package.module:attribute."""

from collections.abc import Collection, Iterable
from typing import Any

from ..errors import ModelError, RequestError
from ..plugins import import_target
from . import catalog
from .external.model import ExternalModel
from .loading import external_model, truth_of


def models_from_specs(
    specs: Iterable[str], device: str = "auto", inputs: Collection[str] = ()
) -> dict[str, ExternalModel]:
    """The attribute is a factory, which takes no arguments and returns the model."""
    models = {}
    for name, (target, factory) in _imported(specs, "model", "factory").items():
        if catalog.check_name(name) in catalog.paths():
            raise RequestError(f"there is already a model named {name!r}; choose another name")
        try:
            model = factory()
        except Exception as error:
            raise ModelError(
                f"{target}() raised {type(error).__name__}: {error}; it must take no arguments "
                "and return the model"
            ) from error
        models[name] = external_model(model, name, device, inputs)
    return models


def truths_from_specs(specs: Iterable[str]) -> dict[str, ExternalModel]:
    """The attribute is the solver itself."""
    solvers = _imported(specs, "truth", "function")
    return {name: truth_of(solver, name) for name, (_, solver) in solvers.items()}


def _imported(specs: Iterable[str], role: str, attribute: str) -> dict[str, tuple[str, Any]]:
    found = {}
    for spec in specs:
        name, _, target = spec.partition("=")
        if not name or ":" not in target:
            raise RequestError(f"a {role} in code is NAME=package.module:{attribute}, got {spec!r}")
        if name in found:
            raise RequestError(f"there is already a {role} named {name!r}; choose another name")
        found[name] = target, import_target(target)
    return found
