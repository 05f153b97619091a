"""The user's arguments for a problem, with its files opened and its solver wrapped, once."""

import copy
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..core.space import Space
from ..errors import RequestError, StateError
from ..formats import store
from ..formats.reader import read_states
from ..formats.runs import Runs, read_runs
from ..formats.state import BaseState
from ..models.metadata import ModelMetadata
from ..models.model import Model
from .arranging import arranged
from .checked import without_none
from .defaults import completed
from .definition import CompleteDefinition, Definition
from .field_types import ARRAY_FIELDS
from .file_fields import with_file_fields
from .geometries import (
    POSITIONS,
    about_case,
    fields_of_each_case,
    fields_of_meshes,
    has_own_geometries,
)
from .keywords import CARD_ONLY, MODEL_CALLS
from .references.reference import Reference
from .specification import Specification, with_eta_named

_READING = ("variable", "layout", "dimensions", "endpoint")


class Given:
    """What a problem is made from. Each model may still fill in other defaults.

    Attributes:
        arguments: As they were given.
        solver: The user's solver or reference, if there is one.
        card_defaults: The arguments that only a card takes.
        model_calls: The arguments that say where a model's calls are made.
        fields: The other arguments, with open files in place of their names.
        prepared: The problems that were made from it, and are kept for later models.
    """

    def __init__(self, arguments: Mapping[str, Any], *, reads_files: bool = True) -> None:
        # The service opens no path that a client names.
        self.reads_files = reads_files
        self.arguments = without_none(arguments)
        self.fields = fields = dict(self.arguments)
        self.card_defaults = {name: fields.pop(name) for name in CARD_ONLY & fields.keys()}
        self.model_calls = {name: fields.pop(name) for name in MODEL_CALLS & fields.keys()}
        self.prepared: list[Any] = []
        # The checked form of each array, which holds its hash.
        self._checked: dict[str, Any] = {}
        self.device = fields.pop("device", "auto")
        self.solver = _solver_of(
            *(fields.pop(name, None) for name in ("truth", "workers", "executor"))
        )
        if self.solver:
            fields["truth"] = self.solver.metadata.name
        if isinstance(self.solver, Reference):
            self.fields = fields = without_none(self.solver.completed(fields))
        data = fields.get("data")
        # Where each case has its own points: the arguments of each, by the model's arguments.
        self._cases: dict[tuple[str, ...], list[Given]] = {}
        self._chosen: list[int] = []
        self._meshes = _meshes_in(data, fields.get("outputs"))
        self.has_own_geometries = bool(self._meshes) or has_own_geometries(fields)
        if self.has_own_geometries:
            return
        if isinstance(data, os.PathLike) or (isinstance(data, str) and not store.is_id(data)):
            options = {name: fields.pop(name) for name in _READING if name in fields}
            options |= {"channels": fields.get("channels"), "space": fields.get("space")}
            fields["data"] = read_runs(Path(data), **options)
        self.fields = arranged(fields)

    @property
    def solver_metadata(self) -> ModelMetadata | None:
        return self.solver.metadata if self.solver else None

    @property
    def input_names(self) -> set[str]:
        """The names under which `inputs` or the data's file can supply a model's arguments."""
        inputs, data = self.fields.get("inputs"), self.fields.get("data")
        if self._meshes:
            return {*POSITIONS, "cells", *self._meshes.fields, *self._meshes.parameters}
        names = set(inputs) if isinstance(inputs, Mapping) else set()
        return names | set(data.parameters) if isinstance(data, Runs) else names

    @property
    def time_step(self) -> float | None:
        """The time between the data's frames, if the user or its file says it."""
        return self.fields.get("horizon") or getattr(self.fields.get("data"), "time_step", None)

    def read_like_the_data(self, path: Path, space: Space, *, as_runs: bool) -> Any:
        """Another file of such fields, such as saved predictions. It may name them otherwise."""
        if not as_runs:
            return read_states(
                path, dimensions=space.dimensions, channels=space.given_channels, endpoint=False
            ).values
        options = {name: self.arguments.get(name) for name in _READING}
        options |= {"dimensions": space.dimensions, "channels": space.given_channels}
        try:
            return read_runs(path, **options)
        except StateError:
            if not (options["variable"] or options["layout"]):
                raise
            return read_runs(path, **options | {"variable": None, "layout": None})

    def each_case(self, model: ModelMetadata) -> list["Given"]:
        """The arguments of each case by itself, where each has its own points."""
        arguments = model.arguments if self._meshes else ()
        if arguments not in self._cases:
            fields = (
                fields_of_meshes(self._meshes, self.fields, arguments)
                if self._meshes
                else self.fields
            )
            cases = []
            for index, own in enumerate(fields_of_each_case(fields)):
                with about_case(index):
                    cases.append(self._of_one_case(own))
            self._cases[arguments] = cases
        cases = self._cases[arguments]
        return [cases[index] for index in self._chosen] if self._chosen else cases

    def _of_one_case(self, fields: Mapping[str, Any]) -> "Given":
        other = copy.copy(self)
        other.fields, other.has_own_geometries = arranged(fields), False
        other.arguments = without_none({**self.arguments, **other.fields, "truth": self.solver})
        other.prepared, other._checked, other._meshes = [], {}, None
        other.model_calls = {}  # the cases share one model, and so its workers
        return other

    def some_cases(self, indices: list[int]) -> "Given":
        """With only some of its cases, where each has its own points."""
        other = copy.copy(self)
        other._chosen = [self._chosen[index] for index in indices] if self._chosen else indices
        return other

    def with_fields(self, changes: Mapping[str, Any]) -> "Given":
        """With other states or inputs, and the same solver."""
        other = copy.copy(self)
        # The changed arrays are in our order of axes already.
        settled = {name: self.fields.get(name) for name in (*_READING, "form", "output_form")}
        other.arguments = without_none({**self.arguments, **settled, **changes})
        other.fields = without_none({**self.fields, **changes})
        other.prepared, other._checked = [], {}
        return other

    def definition(self, model: ModelMetadata) -> CompleteDefinition:
        asked = self.specification(model, {})
        asked.check_keywords()
        return completed(asked.definition, model, self.solver_metadata)

    def specification(
        self, model: ModelMetadata, others: Mapping[str, Any]
    ) -> Specification[Definition]:
        """These arguments and the `others` of one call, with what the files say for this model."""
        if self.has_own_geometries:
            raise RequestError(
                "these cases each have their own points, which only `assess` takes; for one of "
                "them on a mesh, give `Problem(…).subset([case])`"
            )
        fields = with_file_fields(self.fields | without_none(others), lambda: model)
        for name in ("base", "states", "inputs", "outputs"):
            if isinstance(fields.get(name), BaseState):
                fields["notes"] = fields[name].notes
        if "seed" in others:  # it changes the prompt, and not the states of a prepared problem
            fields.setdefault("base_seed", self.fields.get("seed", 0))
        own = [
            name
            for name in ARRAY_FIELDS
            if name in Definition.model_fields and fields.get(name) is self.fields.get(name)
        ]
        fields |= {name: self._checked[name] for name in own if name in self._checked}
        specification = Specification.of(*with_eta_named(fields))
        self._checked |= {name: getattr(specification.definition, name) for name in own}
        return specification


def _meshes_in(data: Any, outputs: Any) -> Any:
    """The cases of a folder of mesh files, if `data` is one."""
    if hasattr(data, "meshes"):
        return data
    if not (isinstance(data, str | os.PathLike) and os.path.isdir(data)):
        return None
    if outputs is None and not any(Path(data).glob("*.vt[uk]")):
        return None
    from ..formats.mesh_cases import read_meshes  # meshio is slow to import

    return read_meshes(Path(data))


def _solver_of(truth: Any, workers: Any, executor: Any) -> Model | Reference | None:
    # These load torch, which the service's API process does without.
    from ..models.external.dispatch import dispatch_for
    from ..models.external.model import dispatched
    from ..models.loading import truth_of

    dispatch = dispatch_for(workers, executor)
    if truth is None or isinstance(truth, Reference):
        return truth
    return dispatched(truth_of(truth), dispatch)
