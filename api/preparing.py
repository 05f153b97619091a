"""From a Python call's arguments to a request, with its model and its truth."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ..core.grid import Grid
from ..diagnostics.problem.file_fields import with_file_fields
from ..diagnostics.problem.request import AuditRequest, ResolvedRequest
from ..diagnostics.problem.setup import Setup
from ..diagnostics.reference.recording import UsersTruth
from ..diagnostics.reference.reference import Reference
from ..errors import RequestError
from ..formats import store
from ..formats.runs import read_runs
from ..formats.state import BaseState
from ..formats.tscope import SUFFIX, SavedFile
from ..models import catalog
from ..models.external.dispatch import dispatch_for, dispatched
from ..models.external.wrappers import ContextModel, FixedOperator, arguments_of, as_declared
from ..models.loading import model_of, truth_of
from ..models.model import Model
from ..models.networks.network import Network
from ..solvers.registry import find_equation, get_equation

Arguments = Mapping[str, Any]


def arguments(local_names: Arguments) -> dict[str, Any]:
    """A function's `locals()`, with its `**fields` spread out and whatever is None left out."""
    given = {**local_names, **local_names["fields"], "fields": None}
    given = {name: value for name, value in given.items() if value is not None}
    return _with_first_named(given) if "model_or_equation" in given else given


def _with_first_named(given: dict[str, Any]) -> dict[str, Any]:
    """The first argument, under the name of what it is. A checkpoint brings its own equation."""
    first = given.pop("model_or_equation")
    if isinstance(first, str) and "equation" not in given and not _names_only_a_model(first):
        return given | {"equation": first}
    if "model" in given:
        raise RequestError("the model is given twice: as the first argument, and as `model`")
    if not given.keys() & {"equation", "truth", "data", "outputs"}:
        own = model_of(first, given.get("device", "auto")).metadata.equation
        given |= {"equation": own} if own else {}
    return given | {"model": first}


def _names_only_a_model(text: str) -> bool:
    """A bundled model has the name of its equation, which then means the equation."""
    if find_equation(text.replace("-", "_")):
        return False
    return text in catalog.paths() or bool(Path(text).suffix)


def setup_of(given: Arguments) -> Setup:
    model, given = with_data(given.get("model"), given)
    fields, truth = request_fields(given)
    request = AuditRequest.parse(given.get("equation"), fields)
    device = given.get("device", "auto")
    model = chosen_model(model, request.equation, device)
    return Setup(on_its_grid(request, model, truth), model, truth, device)


def with_data(model: Any, given: Arguments) -> tuple[Any, dict[str, Any]]:
    """Beside `data` or `inputs`, a bare function is a model that takes no prompt."""
    given = {name: value for name, value in given.items() if value is not None}
    if isinstance(truth := given.get("truth"), str | os.PathLike) and str(truth).endswith(SUFFIX):
        given["truth"] = truth = Reference(SavedFile(Path(truth).expanduser()))
    if isinstance(truth, Reference):
        given = truth.completed(given)
    if given.keys() & {"data", "inputs", "outputs"}:
        is_named = isinstance(given.get("inputs"), Mapping) and "prompt" not in given
        model = bare_model_wrapped(model, is_named=is_named)
    data = given.get("data")
    if isinstance(data, os.PathLike) or isinstance(data, str) and not store.is_id(data):
        options = ("variable", "layout", "dimensions", "endpoint")
        reading = {name: given.pop(name) for name in options if name in given}
        given["data"] = read_runs(
            Path(data), channels=given.get("channels"), space=given.get("space"), **reading
        )
    return model, with_file_fields(
        given, lambda: None if model is None else model_of(model).metadata
    )


def bare_model_wrapped(model: Any, *, is_named: bool) -> Any:
    if isinstance(model, Network | ContextModel) or not callable(model):
        return model
    return FixedOperator(model) if is_named else as_declared(model)


def request_fields(given: Arguments) -> tuple[dict[str, Any], Model | None]:
    """The fields as REST would have them, and the user's solver if there is one."""
    fields = {k: v for k, v in given.items() if k not in ("equation", "model", "device")}
    dispatch = dispatch_for(fields.pop("workers", None), fields.pop("executor", None))
    for name in ("base", "states", "inputs", "outputs"):
        if isinstance(state := fields.get(name), BaseState):  # what the readers return
            fields["notes"] = state.notes
    if (solver := fields.get("truth")) is None:
        return fields, None
    truth = solver if isinstance(solver, UsersTruth) else dispatched(truth_of(solver), dispatch)
    return fields | {"truth": truth.metadata.name}, truth


def chosen_model(model: Any, equation: str | None, device: str) -> Model:
    if model is None and equation is None:
        raise RequestError("give `model`: without an equation there is no bundled one to audit")
    if arguments_of(model):  # `f(*arguments)` may be an in-context model
        model = bare_model_wrapped(model, is_named=False)
    return model_of(get_equation(equation or "").name if model is None else model, device)


def on_its_grid(request: AuditRequest, model: Model, truth: Model | None) -> ResolvedRequest:
    """A model that runs only on the equation's own grid gets the states resampled to it."""
    cards = model.metadata, truth.metadata if truth else None
    resolved = request.resolve(*cards)
    if request.equation and not (request.n or model.metadata.n or truth):
        usual = get_equation(request.equation).default_grid.shape
        runs_on, other = partial(model.runs_on, eta=resolved.eta), Grid(usual, resolved.length)
        if other != resolved.grid and not runs_on(resolved.grid) and runs_on(other):
            return request.changed({"n": usual}).resolve(*cards)
    return resolved
