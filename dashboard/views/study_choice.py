"""Which studies can run with the sidebar's settings, and what the chosen one would run with."""

from functools import cached_property

from ...diagnostics.studies.registry import SWEEPS
from ...errors import RequestError, TangentscopeError
from ...models.metadata import ModelMetadata
from ...rest.jobs import JobPlan
from ...rest.requests import StudyRequest
from ..client import Fields
from ..session import Session
from .compare import pair

# The fields that each study sets by itself.
_SWEPT = {
    "eta": {"eta"},
    "gains": {"eta"},
    "models": {"eta"},
    "corruption": {"corruption"},
    "demos": {"demos"},
    "preconditioners": {"preconditioner"},
    "diversity": {"eta", "bandwidth"},
}
_OF_THE_STATES = ("base", "states", "inputs", "n", "horizon")
_OF_THE_PROMPT = ("corruption", "demos")
_IN_THE_SIDEBAR = ("demos", "bandwidth", "modes", "corruption", "corruption_kind")


class StudyChoice:
    """The studies on offer. It plans them as the service would, which computes nothing."""

    def __init__(self, session: Session) -> None:
        self._session, self._selection = session, session.selection
        self._catalog = session.catalog, session.truths, session.stored
        # Why each of the others cannot run on this model and truth.
        self.refused = {name: why for name in SWEEPS if (why := self._obstacle(name))}
        self.offered = [name for name in SWEEPS if name not in self.refused]
        chosen = session.selection.look.study
        self.study = chosen if chosen in self.offered else next(iter(self.offered), None)

    @property
    def is_current(self) -> bool:
        session = self._session
        catalog = session.catalog, session.truths, session.stored
        return (self._selection, self._catalog) == (session.selection, catalog)

    def swept(self, study: str | None) -> set[str]:
        equation, values = self._session.equation, self._selection.look.values
        swept = {"eta"} if study == "parameter_sensitivity" and values else _SWEPT.get(study or "")
        if equation and equation.parameter.is_vector and study != "diversity":
            return (swept or set()) - {"eta"}  # the sweep follows its direction
        return swept or set()

    def request(self) -> Fields:
        if not self.study:
            raise RequestError("no study can run with this model and this solver")
        look = self._selection.look
        request = self._request(self.study, self._selection.fields) | {"contexts": look.prompts}
        takes_values = look.values and "values" in SWEEPS[self.study].takes
        return request | ({"values": look.values} if takes_values else {})

    @cached_property
    def plan(self) -> JobPlan | str:
        """The chosen study's plan, or what is wrong with the settings."""
        return self._plan(self.request()) if self.study else ""

    def implied(self) -> Fields:
        """What all its steps share, and no base state if it goes through the named ones."""
        implied: Fields = {"base": None} if self.study == "gains" and self._session.equation else {}
        if isinstance(self.plan, JobPlan):
            for name in _IN_THE_SIDEBAR:
                values = {getattr(step.request, name) for step in self.plan.steps}
                implied |= {name: values.pop()} if len(values) == 1 else {}
        return implied

    def _request(self, study: str, fields: Fields) -> Fields:
        unused = {"contexts", "shown", *self.swept(study)}
        if study == "gains":
            unused.add("modes")
        request = {name: value for name, value in fields.items() if name not in unused}
        if study == "models":
            request["models"] = pair(self._session)
            request.pop("model", None)
        return request | {"study": study}

    def _obstacle(self, study: str) -> str:
        """Why a study cannot run at all. What the user can still mend leaves it on offer."""
        session, metadata = self._session, self._session.metadata
        if metadata and not metadata.uses_prompt and study in _OF_THE_PROMPT:
            return f"{metadata.name} takes no prompt"
        fields = self._selection.fields
        plain: Fields = {
            name: fields[name] for name in ("equation", "truth", "model") if name in fields
        }
        plain |= {"corruption_kind": "noise"}
        if not session.equation:  # nothing else says what η and the grid are
            plain |= {name: fields[name] for name in _OF_THE_STATES if name in fields}
            plain |= {"eta": 1} | ({"values": [1]} if "values" in SWEEPS[study].takes else {})
        try:
            planned = self._plan(self._request(study, plain) | {"contexts": 1})
        except TangentscopeError as error:
            return str(error)
        return planned if isinstance(planned, str) else ""

    def _plan(self, request: Fields) -> JobPlan | str:
        try:
            return JobPlan(StudyRequest.of(request), self._metadata, lambda _: self._session.truth)
        except TangentscopeError as error:
            return str(error)

    def _metadata(self, name: str | None) -> ModelMetadata:
        name = name or self._selection.fields.get("equation")
        if name not in self._session.catalog:
            raise RequestError(f"there is no model called {name}")
        return self._session.catalog[name]
