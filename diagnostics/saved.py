"""Reports, studies and cards in `.tscope` files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..core.space import Space
from ..errors import RequestError, SavedFileError
from ..formats import store, tscope
from ..formats.tscope import Header, SavedFile
from ..problems.arrays import UserArray, UserRuns
from ..problems.field_types import ARRAY_FIELDS, space_to_json
from ..storage import replacing
from .assessment.card import Assessment
from .report import Report
from .studies.result import StudyResult

Result = Report | StudyResult | Assessment
_KINDS: dict[str, type[Result]] = {"report": Report, "study": StudyResult, "assessment": Assessment}


def save(result: Result, path: Path, labels: Mapping[str, Any] | None) -> Path:
    body, report = result.to_dict(), result.audit if isinstance(result, Assessment) else result
    if isinstance(report, Report):
        request = (body if report is result else body["audit"])["request"]
        request |= {
            name: _packed(getattr(report.request, name), request[name]) for name in ARRAY_FIELDS
        }
    header = _header(result, labels or {})
    with replacing(path) as file:
        tscope.write(file, header, body)
    return path


def result_in(file: SavedFile) -> Result:
    check_is_result(file)
    with file.checking():
        return result_of(file.header.kind, file.body())


def check_is_result(file: SavedFile) -> None:
    if (kind := file.header.kind) not in _KINDS:
        raise SavedFileError(f"{file.name} holds a {kind}, which is no result")


def result_of(kind: str, body: Any) -> Result:
    if report := body if kind == "report" else body.get("audit"):
        request = report["request"]
        request |= {name: _unpacked(request[name], name) for name in ARRAY_FIELDS}
    return _KINDS[kind].model_validate(body)


def summary_of(result: Result) -> dict[str, Any]:
    """The result's row in a table."""
    if isinstance(result, Assessment):
        return {**result.marks, **result.grades, **result.scalars()}
    if isinstance(result, Report):
        return {**result.scalars(), "verdict": result.findings[0].code}
    return result.summary


def _header(result: Result, labels: Mapping[str, Any]) -> Header:
    kind: tscope.Kind
    if isinstance(result, Report):
        kind, title, models = "report", result.title(), {result.model.name: result.model.sha256}
    elif isinstance(result, Assessment):
        kind, title, models = "assessment", result.title, result.models
    else:
        kind, title = "study", f"Study {result.study} of {', '.join(result.models)}"
        models = result.models
    listed = {"summary": summary_of(result), "study": getattr(result, "study", None)}
    try:
        plain = {name: v.item() if hasattr(v, "item") else v for name, v in labels.items()}
        return Header.now(kind, title, models=models, labels=plain, **listed)
    except (ValueError, RuntimeError, AttributeError):
        raise RequestError(
            f"labels is a dict of up to {tscope.MAX_LABELS} names, each with a finite number or a "
            "text"
        ) from None


def _packed(value: Any, as_json: Any) -> Any:
    """A field as it is saved: a space whole, and a large or stored array as its name and shape."""
    if isinstance(value, Space):
        return space_to_json(value, whole=True)
    if isinstance(value, dict):
        return {name: _packed(each, as_json[name]) for name, each in value.items()}
    if isinstance(value, tuple) and isinstance(value[0], str | UserArray):
        return [*map(_packed, value, as_json)]
    if isinstance(value, UserArray) and isinstance(as_json, str):
        kind = "c" if value.is_complex else "i" if _is_discrete(value) else "f"
        return {"<absent>": as_json, "shape": [*value.values.shape], "kind": kind}
    if isinstance(value, str) and store.is_id(value):
        stored = store.describe(value)
        shape = [stored.count, *stored.shape] if stored.count else list(stored.shape)
        return {"<absent>": value, "shape": shape, "kind": "f"}
    return as_json


def _is_discrete(array: UserArray) -> bool:
    return not isinstance(array, UserRuns) and array.is_discrete


def _unpacked(value: Any, field: str) -> Any:
    if field == "prompt" and value:
        return [_unpacked(side, "") for side in value]
    if isinstance(value, dict) and "<absent>" in value:
        kind = _AbsentRuns if field == "data" else _AbsentArray
        return kind(value["<absent>"], value["shape"], value["kind"])
    if field == "inputs" and isinstance(value, dict) and value.keys() != {"real", "imag"}:
        return {name: _unpacked(each, "") for name, each in value.items()}
    return value


class _AbsentArray(UserArray):
    """A stand-in for an array that stayed on the machine where the result was made."""

    def __init__(self, name: str, shape: list[int], kind: str) -> None:
        blank = {"f": np.nan, "c": complex(np.nan), "i": 0}[kind]
        self._name, self._kind, self.values = str(name), kind, np.broadcast_to(blank, shape)
        vars(self)["digest"] = self._name.removeprefix("sha256:")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._name, self.values.shape, self._kind)

    def to_json(self, *, whole: bool) -> Any:
        return self._name

    def check_finite(self, name: str, mask: Any = None) -> None:
        raise RequestError(f"this saved result holds only the hash of {name}; give {name} again")


class _AbsentRuns(_AbsentArray, UserRuns):
    pass
