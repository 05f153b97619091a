"""JSON: lists of numbers, objects of them, records, and the layouts that pandas writes."""

import json
import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from ...errors import StateError
from ..tables.spellings import parse_number
from ..variables import (
    MAX_VARIABLES,
    Variable,
    check_cell_count,
    check_variable_count,
    in_memory,
    quoted,
)

_SPACE = re.compile(r"\s*")


def json_variables(text: str) -> list[Variable]:
    check_cell_count(sum(map(text.count, ",[{")))
    found = list(islice(_walk(_parse(text), "", ""), MAX_VARIABLES + 1))
    check_variable_count(len(found))
    return found


def _parse(text: str) -> Any:
    """The JSON document, or a list of them if there are several in a row, as in JSON Lines."""
    decoder = json.JSONDecoder(parse_int=float, object_pairs_hook=_unique_keys)
    text = text.rstrip()
    documents = []
    position = 0
    try:
        while position < len(text):
            gap = _SPACE.match(text, position)
            document, position = decoder.raw_decode(text, gap.end() if gap else position)
            documents.append(document)
    except json.JSONDecodeError as error:
        raise StateError(
            f"the JSON is cut or invalid at line {error.lineno}, column {error.colno}: {error.msg}"
        ) from error
    except RecursionError as error:
        raise StateError("the JSON is nested too deeply") from error
    return documents[0] if len(documents) == 1 else documents


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    unique: dict[str, Any] = {}
    for key, value in pairs:
        if key in unique:
            raise StateError(f"the JSON has the key {quoted(key)} twice in one object")
        unique[key] = value
    return unique


def _walk(item: Any, group: str, name: str) -> Iterator[Variable]:
    item = _by_column(item)
    if isinstance(item, dict):
        path = f"{group}/{name}" if group else name
        for key, child in item.items():
            yield from _walk(child, path[-200:], key)
    elif isinstance(item, list) and (array := _array(item, name or "list")) is not None:
        yield in_memory(name or "list", array, group=group)


def _by_column(item: Any) -> Any:
    """Rewrite the row-wise layouts as lists and objects of lists."""
    if isinstance(item, dict) and item and all(key.isdecimal() for key in item):
        rows = [item[key] for key in sorted(item, key=float)]
        item = item if isinstance(rows[0], list) else rows
    if isinstance(item, dict) and _is_keyed_by_position(item):
        return {"x": list(item), "values": list(item.values())}
    if isinstance(item, dict) and "data" in item and ({"columns", "index", "schema"} & set(item)):
        names, rows = item.get("columns"), item["data"]
        if names and all(isinstance(name, str) for name in names):
            rows = [dict(zip(names, row, strict=True)) for row in rows]
        item = rows
    if isinstance(item, list) and item and all(isinstance(row, dict) for row in item):
        keys = dict.fromkeys(key for row in item for key in row if key != "index")
        check_cell_count(len(keys) * len(item))
        return {key: [row.get(key) for row in item] for key in keys}
    return item


def _is_keyed_by_position(item: dict[str, Any]) -> bool:
    """Whether this is a column whose index is x, as pandas writes it."""
    return bool(item) and all(
        parse_number(key) is not None and not isinstance(value, list | dict)
        for key, value in item.items()
    )


def _array(items: list[Any], name: str) -> np.ndarray | None:
    shape = [len(items)]
    while items and all(isinstance(row, list) for row in items):
        for number, row in enumerate(items):
            if len(row) != len(items[0]):
                raise StateError(
                    f"row {number + 1} of {quoted(name)} has {len(row)} values "
                    f"and row 1 has {len(items[0])}"
                )
        shape.append(len(items[0]))
        items = [value for row in items for value in row]
    numbers = [parse_number(value, ",") if isinstance(value, str) else value for value in items]
    if not any(isinstance(number, float) for number in numbers):
        return None
    values = [number if isinstance(number, float) else math.nan for number in numbers]
    return np.array(values).reshape(shape)
