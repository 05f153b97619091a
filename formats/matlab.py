"""MATLAB's level 5 files (-v6 and -v7).

Parsed here because `scipy.io.loadmat` trusts the sizes and type codes in a file: it inflates
without bound, and a damaged file can crash the process.
"""

import math
import struct
import zlib
from collections.abc import Iterator
from itertools import islice

import numpy as np

from ..errors import StateError
from .state import MAX_BYTES, check_bytes
from .variables import Index, Variable, check_variable_count

HEADER_BYTES = 128
MATRIX, COMPRESSED = 14, 15
STORED_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8"}
STORED_TYPES |= {12: "i8", 13: "u8"}
CELL_CLASS, STRUCT_CLASS, NUMERIC_CLASSES = 1, 2, range(6, 16)
COMPLEX_FLAG = 0x800

Element = tuple[int, memoryview]


def matlab_variables(data: bytes) -> list[Variable]:
    parser = _Parser("<" if data[126:128] == b"IM" else ">")
    for kind, body in parser.elements(memoryview(data)[HEADER_BYTES:]):
        if kind == COMPRESSED:
            kind, body = next(parser.elements(parser.inflate(body)))
        if kind == MATRIX:
            parser.add_matrix(body)
    return parser.variables


class _Parser:
    def __init__(self, byte_order: str) -> None:
        self.byte_order = byte_order
        self.variables: list[Variable] = []
        self.inflated = 0
        self.tags = 0

    def elements(self, data: memoryview) -> Iterator[Element]:
        start = 0
        while start < len(data):
            self.tags += 1
            check_variable_count(self.tags // 5)  # an array takes five tags
            kind, size = struct.unpack_from(self.byte_order + "II", data, start)
            if kind >> 16:  # up to four bytes share the tag's eight
                yield kind & 0xFFFF, data[start + 4 : start + 4 + min(kind >> 16, 4)]
                start += 8
                continue
            if start + 8 + size > len(data):
                check_bytes(size, "a MATLAB variable declares")
                raise StateError("the MATLAB file is cut: a variable ends early")
            yield kind, data[start + 8 : start + 8 + size]
            start += 8 + size + (0 if kind == COMPRESSED else -size % 8)

    def inflate(self, body: memoryview) -> memoryview:
        tag = zlib.decompressobj().decompress(body, 8)
        size = 8 + struct.unpack(self.byte_order + "II", tag)[1]
        self.inflated += size
        check_bytes(self.inflated, "the MATLAB file unpacks to", MAX_BYTES)
        stream = zlib.decompressobj()
        data = stream.decompress(body, size + 8)
        if not stream.eof:
            raise StateError("the MATLAB file is cut or damaged: a variable does not unpack")
        return memoryview(data)

    def numbers(self, element: Element) -> np.ndarray:
        kind, body = element
        return np.frombuffer(body, self.byte_order + STORED_TYPES[kind])

    def add_matrix(self, body: memoryview, group: str = "", name: str = "") -> None:
        if not body:
            return
        parts = self.elements(body)
        flags = int(self.numbers(next(parts))[0])
        matlab_class = flags & 0xFF
        if matlab_class not in (CELL_CLASS, STRUCT_CLASS, *NUMERIC_CLASSES):
            return
        shape = tuple(int(size) for size in self.numbers(next(parts))[:32])
        name = _text(next(parts)[1]) or name
        path = f"{group}/{name}" if group else name
        if not name:  # MATLAB's own workspace for objects
            return
        if matlab_class == CELL_CLASS:
            for number, (_, cell) in enumerate(parts, start=1):
                self.add_matrix(cell, path, str(number))
        elif matlab_class == STRUCT_CLASS:
            width, names = int(self.numbers(next(parts))[0]), next(parts)[1]
            for number, (_, field) in enumerate(parts):
                record, start = divmod(number * width, len(names))
                owner = path if math.prod(shape) == 1 else f"{path}({record + 1})"
                self.add_matrix(field, owner, _text(names[start : start + width]))
        else:
            count = 2 if flags & COMPLEX_FLAG else 1
            check_bytes(math.prod(shape), "a MATLAB variable declares at least")
            stored = [self.numbers(part).reshape(shape, order="F") for part in islice(parts, count)]
            real, imaginary = stored[0], stored[count - 1]

            def read(index: Index) -> np.ndarray:
                return np.asarray(real[index] + 1j * imaginary[index] if count > 1 else real[index])

            self.variables.append(Variable(name, shape, read, group, space_last=False))


def _text(body: memoryview) -> str:
    return bytes(body[:256]).split(b"\0")[0].decode("utf-8", "replace")
