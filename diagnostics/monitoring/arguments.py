"""What a monitored model takes and returns, and the reading of a user's arrays in those terms."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ...core.arrays import Array
from ...core.space import Space
from ...core.stepping import Framing
from ...core.tensors import is_tensor, library_of, to_numpy
from ...errors import RequestError
from ..symmetries.forms import as_states, in_its_form
from ..symmetries.pairs import POSITIONAL

# By name, each with the shape (runs or 1, steps or 1, *state) of its space.
Timelines: TypeAlias = dict[str, Array]


@dataclass(frozen=True, eq=False)
class Arguments:
    """A model's arguments and its output.

    Attributes:
        spaces: Of each argument by name. The first is the state, or a map's main input.
        output_space: That of a map's output. A step in time has None.
        defaults: The value of each input that was the same throughout the data.
    """

    spaces: Mapping[str, Space]
    output_space: Space | None
    framing: Framing
    defaults: Mapping[str, Array]

    @property
    def first(self) -> str:
        return next(iter(self.spaces))

    @property
    def domain(self) -> Space:
        return self.spaces[self.first]

    @property
    def codomain(self) -> Space:
        return self.output_space or self.domain

    @property
    def is_map(self) -> bool:
        return self.output_space is not None

    def read_start(self, start: Any) -> tuple[Array, bool]:
        """With the shape (runs, given frames, *state), and whether it was a batch."""
        frames = (self.framing.history,) if self.framing.history else ()
        states, leading = self._read(POSITIONAL, start)
        if frames not in (leading, leading[1:]):
            shape = _first_shape(self.domain)
            raise _wrong_shape("the start", leading + shape, frames + shape)
        return states.reshape(-1, self.framing.reads, *self.domain.state_shape), leading != frames

    def read_runs(self, runs: Any) -> tuple[Array, bool]:
        """With the shape (runs, frames, *state), and whether it was a batch."""
        states, leading = self._read(POSITIONAL, runs)
        if len(leading) not in (1, 2):
            shape = _first_shape(self.domain)
            raise _wrong_shape("a run", leading + shape, ("frames", *shape))
        if leading[-1] <= self.framing.reads:
            raise RequestError(
                f"a run begins with the {self.framing.reads} given frame(s) and has at least one "
                f"more, and this one has {leading[-1]}"
            )
        return (states if len(leading) == 2 else states[None]), len(leading) == 2

    def read_inputs(
        self, given: Mapping[str, Any], runs: int, steps: int, *, is_batch: bool
    ) -> Timelines:
        """The further inputs of some runs. A forcing has a value for each frame, as in the data."""
        timelines = {}
        for name, values in self._completed(given, list(self.spaces)[1:]).items():
            stack, leading = self._read(name, values)
            if not is_batch and len(leading) == 1:
                leading = (1, *leading)
            count, frames, *rest = (*leading, 1, 1)[: max(2, len(leading))]
            if rest or count not in (1, runs):
                shape = _first_shape(self.spaces[name])
                before = f"an axis of {runs} runs, and then one" if is_batch else "an axis"
                raise RequestError(
                    f"{name} must have the shape {shape}, which may follow {before} of frames; "
                    f"got {tuple(np.shape(values))}"
                )
            stack = _in_numpy(stack).reshape(count, frames, *self.spaces[name].state_shape)
            timelines[name] = self._from_the_first_step(name, stack, steps)
        return timelines

    def _from_the_first_step(self, name: str, stack: Array, steps: int) -> Array:
        """A step takes the inputs of the newest frame that it reads."""
        frames, first = stack.shape[1], self.framing.reads - 1
        if frames == 1:
            return stack
        if frames < first + steps:
            raise RequestError(
                f"{name} has values for {frames:,} frames, and {steps:,} steps need "
                f"{first + steps:,}; give more of them, or fewer steps"
            )
        return stack[:, first : first + steps]

    def read_cases(self, given: Mapping[str, Any]) -> tuple[dict[str, Array], bool]:
        """A stack of each of a map's inputs, and whether they were a batch."""
        read = {
            name: self._read(name, v) for name, v in self._completed(given, self.spaces).items()
        }
        leading = {shape for _, shape in read.values()}
        counts = leading - {(), (1,)}
        if len(counts) > 1 or any(len(shape) > 1 for shape in counts):
            shapes = [f"{name or 'the input'} {_first_shape(self.spaces[name])}" for name in read]
            raise RequestError(
                f"one case has the shapes {', '.join(shapes)}, and a batch has one more axis, of "
                f"one length; got {', '.join(str(tuple(np.shape(v))) for v in given.values())}"
            )
        count, stacks = max(counts, default=(1,)), {}
        for name, (stack, _) in read.items():
            shape = self.spaces[name].state_shape
            stack = stack if name == self.first else _in_numpy(stack)
            stacks[name] = library_of(stack).broadcast_to(stack.reshape(-1, *shape), count + shape)
        return stacks, leading != {()}

    def _completed(self, given: Mapping[str, Any], names: Any) -> dict[str, Any]:
        if unknown := [name for name in given if name not in names]:
            known = ", ".join(filter(None, names)) or "none"
            what = f"no input {unknown[0]!r:.40}" if unknown[0] else "no input by position"
            raise RequestError(
                f"the model was calibrated with {what}; its named inputs are: {known}"
            )
        defaults = {name: in_its_form(self.spaces[name], v) for name, v in self.defaults.items()}
        completed = {**defaults, **given}
        if missing := [name for name in names if name not in completed]:
            if not missing[0]:
                raise RequestError("give the map's input as the first argument")
            raise RequestError(
                f"the model needs {missing[0]}; give `inputs={{{missing[0]!r}: ...}}`"
            )
        return {name: completed[name] for name in names}

    def _read(self, name: str, values: Any) -> tuple[Array, tuple[int, ...]]:
        """As states of the argument's space, and the axes before those. A tensor stays one."""
        space = self.spaces[name]
        label = name or ("the input" if self.is_map else "the state")
        shapes = _shapes_of(space)
        if space.form.fields and not (
            isinstance(values, Mapping) and shapes.keys() <= values.keys()
        ):
            raise RequestError(f"{label} must be a dict of {', '.join(shapes)}")
        arrays = {key: _as_array(values[key] if key else values, label) for key in shapes}
        first_key, first = next(iter(arrays.items()))
        leading = tuple(first.shape[: max(first.ndim - len(shapes[first_key]), 0)])
        for key, array in arrays.items():
            if tuple(array.shape) != leading + shapes[key] or 0 in leading:
                raise _wrong_shape(key or label, tuple(array.shape), shapes[key])
            if "complex" in str(array.dtype) and not space.is_complex:
                raise RequestError(f"{label} is complex, and in the calibration data it was real")
        value = arrays if space.form.fields else first
        return as_states(space, value, leading, library_of(first)), leading


def _shapes_of(space: Space) -> dict[str, tuple[int, ...]]:
    """Of each field of a state that is a dict. A single array has no name."""
    form, shape = space.form, space.given_shape
    return form.field_shapes(shape) if form.fields else {"": form.array_shape(shape)}


def _first_shape(space: Space) -> tuple[int, ...]:
    return next(iter(_shapes_of(space).values()))


def _wrong_shape(label: str, shape: tuple[int, ...], wanted: tuple[int | str, ...]) -> RequestError:
    text = str(wanted).replace("'", "")
    return RequestError(
        f"{label} has the shape {shape}, and the monitor was calibrated for {text}, or a batch of "
        "those"
    )


def _as_array(values: Any, label: str) -> Any:
    if is_tensor(values):
        return values.detach()
    try:
        array = np.asarray(values)
    except (TypeError, ValueError, RuntimeError):
        array = np.array(None)
    if array.dtype.kind not in "biufc":
        raise RequestError(f"{label} must be an array of numbers, got {values!r:.60}")
    return array


def _in_numpy(values: Any) -> Array:
    """Labels and masks stay integers and booleans."""
    if is_tensor(values) and not values.is_floating_point():
        return values.cpu().numpy()
    return to_numpy(values)


def like(states: Array, other: Any) -> Any:
    """In the other array's kind and on its device, in float32 if that one is no more precise."""
    is_single = str(other.dtype).endswith(("float16", "float32", "complex64"))
    if not is_tensor(other):
        return np.asarray(to_numpy(states), dtype=np.float32 if is_single else np.float64)
    torch = library_of(other)
    tensor: Any = states if is_tensor(states) else torch.from_numpy(np.array(states))
    return tensor.to(other.device, torch.float32 if is_single else torch.float64)
