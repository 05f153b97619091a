"""Text, which is a table, a printed list or JSON."""

import re

import chardet

from ...errors import StateError
from ..tables.table import table_variables
from ..tables.text import flat_list, split_text
from ..variables import Variable, check_variable_count
from .json_files import json_variables
from .source import Source

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_SUPPORTED = "use text, CSV, JSON, .xlsx, .npy, .npz, .mat, HDF5, NetCDF, zarr or .pt"


def variables(source: Source) -> list[Variable]:
    data = source.whole().removesuffix(b"\x1a")  # DOS's mark for the end of a file
    encoding = chardet.detect(data, include_encodings=_ENCODINGS)["encoding"]
    text = data.decode(encoding or "utf-8", "replace").lstrip("\ufeff")
    if re.search(r"[\x00-\x08\x0e-\x1f]", text[:8192]):
        raise StateError(f"the file's format is not recognised; {_SUPPORTED}")
    if not text or text.isspace():
        raise StateError("the file is empty")
    if re.match(r"\s*```", text):  # pasted with its Markdown fence
        text = re.sub(r"(?m)^```\w*", "", text)
    if (sheet := flat_list(text)) is not None:
        return table_variables(sheet)
    if re.match(r"\s*(\{|\[\s*([-\d\[{\"]|NaN|null|Infinity|$))", text):
        check_variable_count(len(found := json_variables(text)))
        return found
    return table_variables(split_text(text))
