"""A steady map's inputs and outputs, from the arrays of one file or of two."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...core.arrays import Array
from ...errors import AmbiguousStateError, StateError
from ...formats.choosing import usable
from ...formats.files.opening import DataFile
from ...formats.options import Options
from ...formats.state import MAX_VALUES, MIN_POINTS
from ...formats.variables import ALL, Variable, listed, quoted
from ...rest.checks import DataOptions

_INPUT_NAME = re.compile(r"(train_|test_)?(x|a|f|in|inputs?|coeff|nu|k)(_train|_test)?", re.I)
_OUTPUT_NAME = re.compile(
    r"(train_|test_)?(y|u|out|outputs?|sol|solution|targets?|tensor)(_train|_test)?", re.I
)
# Unless more are asked for, as many pairs are read as hold this many values.
_USUAL_VALUES = 2**24


@dataclass(frozen=True)
class Stack:
    """The first cases of an array, with the axes (case, channel if there are several, *space)."""

    name: str
    layout: str
    values: Array
    channels: int | None
    axis_names: list[str]


@dataclass(frozen=True)
class Pairs:
    inputs: list[Stack]
    outputs: Stack
    # How many the file has, of which the stacks may hold only the first.
    count: int

    @property
    def main(self) -> Stack:
        """The first of the inputs with the most axes."""
        return max(self.inputs, key=lambda each: each.values.ndim)


def read_pairs(path: Path, output_path: Path | None, options: DataOptions) -> Pairs:
    """Read as many pairs as `options` asks for, and no more of the files."""
    file = DataFile(path)
    output_file = DataFile(output_path) if output_path else file
    arrays, output_arrays = _candidates(file), _candidates(output_file)
    if not output_path and len(arrays) < 2:
        raise StateError(
            "pairs take two arrays, and this file has one; add the file of the true outputs"
        )
    target = _chosen(output_arrays, options.outputs, _OUTPUT_NAME, "outputs")[0]
    others = [each for each in arrays if each is not target]
    sources = _chosen(others, options.inputs, _INPUT_NAME, "inputs")
    # A layout is that of the fields among the inputs, and not of the numbers beside them.
    axes = max(len(each.shape) for each in sources)
    layouts = [
        _words(each, options.layout if len(each.shape) == axes else None) for each in sources
    ]
    layouts.append(_words(target, options.output_layout))
    every = [*sources, target]
    counts = [each.shape[words.index("sample")] for each, words in zip(every, layouts, strict=True)]
    if len(set(counts)) > 1:
        each = ", ".join(f"{one.label} has {n:,}" for one, n in zip(every, counts, strict=True))
        raise StateError(f"the arrays differ in their number of cases: {each}")
    size = sum(math.prod(each.shape) for each in every) // counts[0]
    taken = min(options.cases or max(_USUAL_VALUES // size, 8), counts[0])
    if taken * size > MAX_VALUES:
        raise StateError(
            f"{taken:,} pairs are too many; set cases to {MAX_VALUES // size:,} or less"
        )
    with file.reading():
        inputs = [_stack(each, words, taken) for each, words in zip(sources, layouts, strict=False)]
    with output_file.reading():
        return Pairs(inputs, _stack(target, layouts[-1], taken), counts[0])


def read_predicted(path: Path, variable: str | None, layout: str | None, pairs: Pairs) -> Stack:
    """A file's predicted outputs for these pairs."""
    file = DataFile(path)
    [array, *_] = _chosen(_candidates(file), variable, _OUTPUT_NAME, "prediction_variable")
    words = _words(array, layout)
    if (count := array.shape[words.index("sample")]) != pairs.count:
        raise StateError(f"the predictions have {count:,} cases, and the data has {pairs.count:,}")
    with file.reading():
        return _stack(array, words, len(pairs.outputs.values))


def _candidates(file: DataFile) -> list[Variable]:
    with file.reading():
        return [each for each in usable(file.variables) if not each.is_grid]


def _chosen(
    arrays: list[Variable], names: str | None, usual: re.Pattern[str], option: str
) -> list[Variable]:
    """The named arrays, or else the only field, or the only one with a usual name."""
    by_path = {each.path: each for each in arrays}
    if names:
        wanted = [names] if names in by_path else [name.strip() for name in names.split(",")]
        if missing := [name for name in wanted if name not in by_path]:
            raise AmbiguousStateError(
                f"{option} cannot be {quoted(missing[0])}; choose from {listed([*by_path])}",
                option,
                [*by_path],
            )
        return [by_path[name] for name in wanted]
    fields = [each for each in arrays if len(each.long_axes) > 1] or arrays
    likely = fields if len(fields) == 1 else [f for f in fields if usual.fullmatch(f.name)]
    if len(likely) != 1:
        raise AmbiguousStateError(
            f"the file holds several arrays; set {option} to one of {listed([*by_path])}",
            option,
            [*by_path],
        )
    return likely


def _words(array: Variable, layout: str | None) -> list[str]:
    """What each axis holds. Unless that is said, cases come first, and a short axis is channels."""
    shape = array.shape
    if layout:
        words = Options("stack", layout=layout).words
        if len(words) != len(shape) or words.count("sample") != 1 or "time" in words:
            raise StateError(
                f"{array.label} has the shape {shape}, so its layout takes {len(shape)} words, "
                f"with sample among them once and without time; got {layout!r:.80}"
            )
        return words
    roles = [array.role(axis) for axis in range(len(shape))]
    words = [role if role in ("sample", "channel") else "" for role in roles]
    if "sample" not in words:
        words[0] = "sample"
    rest = [axis for axis, word in enumerate(words) if not word]
    if len(rest) > 1 and "channel" not in words:
        if shape[rest[0]] < MIN_POINTS or len(rest) > 3:
            words[rest[0]] = "channel"
        elif shape[rest[-1]] < MIN_POINTS:
            words[rest[-1]] = "channel"
    if words.count("") > 3 or words.count("sample") > 1 or words.count("channel") > 1:
        raise StateError(f"{array.label} has the shape {shape}, which is no stack of fields")
    letters = iter("xyz")
    return [word or next(letters) for word in words]


def _stack(array: Variable, words: list[str], count: int) -> Stack:
    values = array.block(tuple(slice(count) if word == "sample" else ALL for word in words))
    leading = [words.index(word) for word in ("sample", "channel") if word in words]
    values = np.moveaxis(values, leading, range(len(leading)))
    channels = values.shape[1] if "channel" in words else None
    if channels == 1:
        values, channels = values[:, 0], None
    names = [
        array.axis_name(axis) if array.role(axis) or array.is_foreign(axis) else word
        for axis, word in enumerate(words)
        if axis not in leading
    ]
    return Stack(array.path, " ".join(words), np.ascontiguousarray(values), channels, names)
