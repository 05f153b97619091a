"""Text, which is a table, a printed list or JSON."""

import re

import chardet

from ...errors import StateError
from ..tables.table import table_variables
from ..tables.text import flat_list, split_text
from ..variables import Variable
from .json_files import json_variables
from .source import Source

# Given every encoding, chardet takes one "é" above a table for Thai.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_SUPPORTED = "use text, CSV, JSON, .xlsx, .npy, .npz, .mat, HDF5, NetCDF, zarr or .pt"
_STARTS_LIKE_JSON = re.compile(r"\s*(\{|\[\s*([-\d\[{\"]|NaN|null|Infinity|$))")


def variables(source: Source) -> list[Variable]:
    data = source.whole()
    encoding = chardet.detect(data, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise StateError(f"the file's format is not recognised; {_SUPPORTED}")
    text = data.decode(encoding, "replace")
    if not text.strip():
        raise StateError("the file is empty")
    if (sheet := flat_list(text)) is not None:
        return table_variables(sheet)
    if _STARTS_LIKE_JSON.match(text):
        return json_variables(text)
    return table_variables(split_text(text))
