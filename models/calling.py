"""Calling a user's model: the kind of input it takes, and whether its output is usable."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import ModelError
from ..solvers.arrays import Eta, State, States
from .differentiation import to_array
from .inspection import tensors_of
from .wrappers import ContextModel, FixedOperator


@dataclass(frozen=True)
class Call:
    """A model as a function of its query alone."""

    model: ContextModel
    demos: tuple[States, States]
    eta: Eta
    numpy: bool
    dtype: torch.dtype
    device: torch.device

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=self.dtype, device=self.device)

    def raw(self, query: Tensor) -> Any:
        """Every argument is a fresh copy, since a model may write into it."""

        def given(tensor: Tensor) -> Any:
            return tensor.numpy() if self.numpy else tensor

        if isinstance(self.model, FixedOperator):
            told = (self.eta,) if self.model.takes_eta else ()
            return self.model(given(query.clone()), *told)
        return self.model(*(given(self.tensor(part)) for part in self.demos), given(query.clone()))

    def seeded(self, query: Tensor) -> Any:
        """The same dropout masks on every call; the user's random stream is left as it was."""
        devices = [self.device] if self.device.type == "cuda" else []
        with torch.random.fork_rng(devices):
            torch.default_generator.manual_seed(0)
            for device in devices:
                torch.cuda.default_generators[device.index or 0].manual_seed(0)
            return self.raw(query)

    def values(self, state: State, *, seeded: bool = True) -> State:
        try:
            with torch.no_grad():
                output = (self.seeded if seeded else self.raw)(self.tensor(state))
        except Exception as error:
            raise _raised(error) from error
        return checked(output, len(state))


def find_call(
    model: ContextModel, held: list[Any], demos: tuple[States, States], eta: Eta, state: State
) -> Call:
    """Try the likely kinds of input. A model that answers in NumPy is asked in NumPy."""
    first_error: Exception | None = None
    fallback = None
    for numpy, dtype, device in _input_kinds(model, held):
        call = Call(model, demos, eta, numpy, dtype, device)
        try:
            with torch.no_grad():
                output = call.seeded(call.tensor(state))
        except Exception as error:
            first_error = first_error or error
            continue
        if numpy or torch.is_tensor(output):
            return call
        fallback = fallback or call
    if fallback:
        return fallback
    assert first_error
    if isinstance(first_error, TypeError) and not isinstance(model, FixedOperator):
        hint = "it is called as (demo_u, demo_v, query); wrap one with no prompt in FixedOperator"
    else:
        hint = f"its query has the shape ({len(state)},); set `n` for another grid"
    raise ModelError(f"{_raised(first_error)} ({hint})") from first_error


def checked(output: Any, n: int) -> State:
    """n real, finite values; axes of length 1 are dropped."""
    if torch.is_tensor(output) and not output.is_complex():
        values = to_array(output)
    elif torch.is_tensor(output) or np.iscomplexobj(output):
        raise ModelError("the model returned complex values; return their real part")
    elif isinstance(output, tuple | dict | str | None):
        raise ModelError(f"the model returned {type(output).__name__}; return only the prediction")
    else:
        try:
            values = np.array(output, dtype=float)
        except (TypeError, ValueError, RuntimeError):
            raise ModelError(f"the model returned {type(output).__name__}, not an array") from None
    if values.squeeze().shape != (n,):
        raise ModelError(
            f"expected an output of shape ({n},), got {values.shape}; return one value for each "
            "point of the query, or set `n` to the model's grid"
        )
    if not (np.abs(values) < 1e100).all():
        raise ModelError("the model returned NaN or infinity")
    return values.reshape(n).copy()


def _input_kinds(
    model: ContextModel, held: list[Any]
) -> Iterator[tuple[bool, torch.dtype, torch.device]]:
    cpu, declared = torch.device("cpu"), model.declared
    weights = [t for t in tensors_of(held) if t.is_floating_point() or t.is_complex()]
    largest = max(weights, key=Tensor.numel, default=None)
    dtypes = [torch.float64, torch.float32]
    if declared.dtype:
        dtypes = [getattr(torch, declared.dtype)]
    elif largest is not None:
        dtypes = list(dict.fromkeys([largest.dtype.to_real(), *dtypes]))
    devices = dict.fromkeys([cpu if largest is None else largest.device, cpu])
    if declared.arrays != "numpy":
        yield from ((False, dtype, device) for device in devices for dtype in dtypes)
    if declared.arrays != "torch":
        yield from ((True, dtype, cpu) for dtype in dtypes)


def _raised(error: Exception) -> ModelError:
    cause = (str(error).splitlines() or [""])[0]
    return ModelError(f"the model raised {type(error).__name__}: {cause}")
