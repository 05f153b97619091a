"""Calling a user's function: the kind of input it takes, and whether its output is usable."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...core.arrays import Eta, State, States
from ...core.device import to_array
from ...errors import ModelError
from ..autograd import dtype_name
from .wrappers import Arrays, ContextModel, FixedOperator

_PRECISIONS = ("bfloat16", "float16", "float32", "float64")
_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Call:
    """A user's callable as a function of its query alone."""

    wrapper: ContextModel
    # "model" or "truth", for messages.
    role: str
    demos: tuple[States, States]
    eta: Eta | None
    output_shape: tuple[int, ...]
    arrays: Arrays = "torch"
    dtype: str = "float64"
    device: torch.device = _CPU
    # The coarser of the input's and the output's dtype.
    precision: str = "float64"
    compiled: Callable[[Any], Any] | None = None

    def native(self, values: np.ndarray) -> Any:
        """A fresh copy in the function's own kind of array, since it may write into it."""
        if self.arrays == "torch":
            return torch.tensor(values.copy(), dtype=getattr(torch, self.dtype), device=self.device)
        if self.arrays == "jax":
            return sys.modules["jax"].numpy.asarray(values, self.dtype)
        return values.astype(self.dtype)

    def raw(self, query: Any) -> Any:
        if self.compiled:
            return self.compiled(query)
        if isinstance(self.wrapper, FixedOperator):
            return self.wrapper(query, *([self.eta] if self.wrapper.takes_eta else []))
        return self.wrapper(*map(self.native, self.demos), query)

    def seeded(self, query: Any) -> Any:
        """The same dropout masks on every call; the user's random stream is left as it was."""
        with self.own_random_stream():
            torch.default_generator.manual_seed(0)
            if self.device.type == "cuda":
                torch.cuda.default_generators[self.device.index or 0].manual_seed(0)
            elif self.device.type == "mps":
                torch.mps.manual_seed(0)
            return self.raw(query)

    def own_random_stream(self) -> Any:
        if self.device.type == "cpu":
            return torch.random.fork_rng([])
        return torch.random.fork_rng([self.device], device_type=self.device.type)

    def values(self, state: State, *, seeded: bool = True) -> State:
        try:
            with torch.no_grad(), np.errstate(all="ignore"):
                output = (self.seeded if seeded else self.raw)(self.native(state))
        except Exception as error:
            raise ModelError(f"the {self.role} raised {_described(error)}") from error
        return self.checked(output)

    def checked(self, output: Any) -> State:
        """Real values in the shape of a state; axes of length 1 are dropped."""
        who, shape = f"the {self.role}", self.output_shape
        if torch.is_tensor(output) and not output.is_complex():
            values = to_array(output)
        elif isinstance(output, tuple | dict | str | None):
            raise ModelError(f"{who} returned {type(output).__name__}; return only the next state")
        elif torch.is_tensor(output) or np.iscomplexobj(output):
            raise ModelError(f"{who} returned complex values; return their real part")
        else:
            try:
                values = np.array(output, dtype=float)
            except (TypeError, ValueError, RuntimeError):
                raise ModelError(f"{who} returned {type(output).__name__}, not an array") from None
        got, wanted = values.squeeze().shape, tuple(size for size in shape if size > 1)
        if got != wanted:
            remedy = "return one value for each point of the state, or set `n` to its grid"
            if sorted(got) == sorted(wanted):
                remedy = "put its axes in the order of the state's, with any channels first"
            elif wanted in (got[1:], got[:-1]):
                remedy = "return one frame, or give `channels` if a state holds several fields"
            raise ModelError(
                f"expected an output of shape {shape}, got {values.shape} from {who}; {remedy}"
            )
        return values.reshape(shape).copy()


def find_call(
    blank: Call, weights: Tensor | None, device: torch.device | None, state: State
) -> Call:
    """Try the likely kinds of input. A function is asked in the kind that it answers in."""
    failures: dict[Arrays, Exception] = {}
    mixed = None
    for call in _candidates(blank, weights, device):
        try:
            with torch.no_grad(), np.errstate(all="ignore"):
                output = call.seeded(call.native(state))
        except Exception as error:
            # A complaint about the precision says less than whatever the right one runs into.
            if call.arrays not in failures or _is_about_dtype(failures[call.arrays]):
                failures[call.arrays] = error
            continue
        answered = dtype_name(getattr(output, "dtype", call.dtype))
        coarser = min({call.dtype, answered} & {*_PRECISIONS}, key=_PRECISIONS.index)
        if _kind_of(output) == call.arrays:
            return replace(call, precision=coarser)
        if mixed is None or mixed.arrays == "torch" != call.arrays:
            mixed = replace(call, precision=coarser)
    if mixed:
        return mixed
    raise _unusable(blank, failures, state) from next(iter(failures.values()), None)


def _candidates(blank: Call, weights: Tensor | None, device: torch.device | None) -> Iterator[Call]:
    declared = blank.wrapper.declared
    dtypes: list[str] = ["float64", "float32"]
    if declared.dtype:
        dtypes = [declared.dtype]
    elif weights is not None:
        dtypes = list(dict.fromkeys([dtype_name(weights.dtype.to_real()), *dtypes]))
    devices = (
        [device] if device else dict.fromkeys([_CPU if weights is None else weights.device, _CPU])
    )
    kinds: list[Arrays] = [declared.arrays] if declared.arrays else ["torch", "numpy", "jax"]
    for kind in kinds:
        jax = sys.modules.get("jax")  # a JAX function has imported it by the time it has been tried
        if kind == "torch":
            yield from (replace(blank, dtype=t, device=d) for d in devices for t in dtypes)
        elif kind == "numpy":
            yield from (replace(blank, arrays=kind, dtype=dtype) for dtype in dtypes)
        elif jax:
            held = dict.fromkeys(jax.dtypes.canonicalize_dtype(dtype).name for dtype in dtypes)
            yield from (replace(blank, arrays=kind, dtype=dtype) for dtype in held)


def _kind_of(output: Any) -> Arrays:
    if torch.is_tensor(output):
        return "torch"
    jax = sys.modules.get("jax")
    return "jax" if jax and isinstance(output, jax.Array) else "numpy"


def _is_about_dtype(error: Exception) -> bool:
    text = str(error).lower()
    return "double" in text and "float" in text


def _unusable(call: Call, failures: dict[Arrays, Exception], state: State) -> ModelError:
    """Each kind's own error, since only the user knows which kind was the right one."""
    causes: dict[str, str] = {}
    for kind, error in failures.items():
        causes.setdefault(_described(error), kind)
    text = "; ".join(
        cause if len(causes) == 1 else f"with a {kind} array, {cause}"
        for cause, kind in causes.items()
    )
    first = next(iter(failures.values()), None)
    if isinstance(first, TypeError) and not isinstance(call.wrapper, FixedOperator):
        hint = "it is called as (demo_u, demo_v, query); wrap one with no prompt in FixedOperator"
    else:
        hint = (
            f"it was given the shape {state.shape}; set `n` for another grid, or add the axes "
            "that it needs, as in `lambda u: net(u[None, None])`"
        )
    return ModelError(
        f"the {call.role} raised {text or 'nothing, as JAX is not imported'} ({hint})"
    )


def _described(error: Exception) -> str:
    text = " ".join(str(error).split())
    return f"{type(error).__name__}: {text if len(text) < 400 else f'{text[:150]} … {text[-240:]}'}"
