"""Finding out by trial how a user's function wants to be called."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ...core.arrays import State
from ...core.operator import Derivation, Held
from ...errors import ModelError
from ..autograd import dtype_name
from .autocast import WithoutAutocast
from .calling import CPU, Batching, Call
from .native import Arrays, Native, each_array, first_array, kind_of
from .onnx_function import OnnxFunction
from .outputs import described
from .wrappers import FixedOperator

_PRECISIONS = ("bfloat16", "float16", "float32", "float64")
_REAL_PART = {"complex64": "float32", "complex128": "float64"}
_MOST_ADDED_AXES = 2
_SHARING_MEMORY = (
    Tensor.numpy,
    Tensor.__array__,
    Tensor.__dlpack__,
    Tensor.data_ptr,
    Tensor.tolist,
)
# XLA would take minutes over a Python loop that unrolls into more operations than this.
_MAX_COMPILED_OPERATIONS = 2000


def find_call(
    untried: Call, weights: Tensor | None, device: torch.device | None, state: State, held: Held
) -> tuple[Call, State]:
    """The first way to call the function that works, and its output.

    It tries the likely kinds of input, and then the axes that a module written for batches needs.
    """
    signature = untried.signature
    if signature.is_unrolled:  # each of its steps is called as a single one is
        first = Held({name: stack[:, 0] for name, stack in held.inputs.items()})
        single = replace(untried, signature=signature.one_step())
        call = replace(find_call(single, weights, device, state, first)[0], signature=signature)
        return call, call.values(state[None], held.rows([0]))[0]
    failures: dict[Arrays, Exception] = {}
    misshapen = None
    for number, shaped in enumerate(_with_added_axes(untried)):
        candidates = _candidates(shaped, weights, device)
        if found := _first_that_runs(candidates, state, held, {} if number else failures):
            call, output = found
            with suppress(ModelError):
                return call, call.checked(output)
            misshapen = misshapen or found
            if not isinstance(untried.wrapper.function, torch.nn.Module):
                break  # further axes would only hide the mistake
    if misshapen:
        call, output = misshapen
        call.checked(output)  # raises the error about its shape
    raise _unusable(untried, failures, state) from next(iter(failures.values()), None)


def _with_added_axes(untried: Call) -> Iterator[Call]:
    """The call with each set of axes of length 1 that the function may need, the likeliest first.

    With channels last, a network wants an axis even for a single field, and a solver may not.
    """
    space = untried.signature.state_space
    last_axes = [False]
    if untried.wants_channels_last(space) and space.given_channels is None:
        last_axes = [True, False] if untried.role == "model" else [False, True]
    for adds_last_axis in last_axes:
        for added in range(_MOST_ADDED_AXES + 1):
            yield replace(untried, added_axes=added, adds_last_axis=adds_last_axis)


def _first_that_runs(
    candidates: Iterator[Call], state: State, held: Held, failures: dict[Arrays, Exception]
) -> tuple[Call, Native] | None:
    """A call that runs, and its output. One that answers in the kind that it got is preferred."""
    mixed = None
    for call in candidates:
        try:
            with torch.no_grad(), np.errstate(all="ignore"), call.seeded():
                call, output = _in_full_precision(call, state, held)
        except Exception as error:
            # A complaint about the precision says less than whatever the right one runs into.
            if call.arrays not in failures or _is_about_dtype(failures[call.arrays]):
                failures[call.arrays] = error
            continue
        answered = dtype_name(getattr(first_array(output), "dtype", call.dtype))
        used = {call.dtype, call.precision, _REAL_PART.get(answered, answered)} & {*_PRECISIONS}
        call = replace(call, precision=min(used, key=_PRECISIONS.index))
        if isinstance(output, Mapping):
            shapes = {name: np.shape(values)[call.added_axes :] for name, values in output.items()}
            call = replace(call, returned_fields=shapes)
        if kind_of(output) == call.arrays:
            is_on_device = getattr(first_array(output), "device", None) == call.device
            return replace(call, keeps_kind=is_on_device), output
        if mixed is None or (mixed[0].arrays == "torch" and call.arrays != "torch"):
            mixed = call, output
    return mixed


def _in_full_precision(call: Call, state: State, held: Held) -> tuple[Call, Native]:
    """The call with any autocast turned off, unless it cannot run so, and its output."""
    try:
        with WithoutAutocast() as seen:
            output = call.tried(call.native(state), call.native_held(held))
    except RuntimeError:
        if not seen.met_autocast:
            raise
        call = replace(call, precision=dtype_name(seen.half_precision or torch.bfloat16))
        return call, call.tried(call.native(state), call.native_held(held))
    return replace(call, drops_autocast=seen.met_autocast), output


def _candidates(
    untried: Call, weights: Tensor | None, device: torch.device | None
) -> Iterator[Call]:
    declared = untried.wrapper.declared
    dtypes: list[str] = ["float64", "float32"]
    if declared.dtype:
        dtypes = [declared.dtype]
    elif weights is not None:
        dtypes = list(dict.fromkeys([dtype_name(weights.dtype.to_real()), *dtypes]))
    devices = (
        [device] if device else dict.fromkeys([CPU if weights is None else weights.device, CPU])
    )
    kinds: list[Arrays] = [declared.arrays] if declared.arrays else ["torch", "numpy", "jax"]
    for kind in kinds:
        # A JAX function has imported it by the time it has been tried.
        jax = import_module("jax") if declared.arrays == "jax" else sys.modules.get("jax")
        if kind == "torch":
            yield from (replace(untried, dtype=t, device=d) for d in devices for t in dtypes)
        elif kind == "numpy":
            yield from (replace(untried, arrays=kind, dtype=dtype) for dtype in dtypes)
        elif jax:
            held = dict.fromkeys(jax.dtypes.canonicalize_dtype(dtype).name for dtype in dtypes)
            yield from (replace(untried, arrays=kind, dtype=dtype) for dtype in held)


def compiled(call: Call, state: State, held: Held) -> Call:
    """A JAX function under `jit`, since one that builds a loop would compile it at every call."""
    with suppress(Exception):  # a branch on the state's values cannot be compiled
        jax = sys.modules["jax"]
        traced = jax.make_jaxpr(call.raw)(call.native(state), call.native_held(held))
        if len(traced.eqns) < _MAX_COMPILED_OPERATIONS:
            return replace(call, compiled=jax.jit(lambda query, held: call.raw(query, held)))
    return call


def with_batching(call: Call, state: State, held: Held) -> Call:
    """The call with a way to pass a batch, if one gives what the states give one by one.

    No trial can rule out that a function of one state mixes those of a batch somewhere else, so
    only a module, or a function that needs a batch axis, is given a batch as it is.
    """
    ways: tuple[Batching, ...] = ("vmap", "functional_vmap")
    if isinstance(call.wrapper.function, OnnxFunction):
        ways = ("own_axis",) if call.wrapper.function.takes_any_batch else ()
    elif call.arrays != "torch":
        ways = ("vmap",) if call.compiled else ()
    elif call.added_axes:
        ways = ("own_axis", "with_channel", *ways)
    elif isinstance(call.wrapper.function, torch.nn.Module):
        ways = ("vmap", "own_axis", "with_channel", "functional_vmap")
    if not ways or not (codomain := call.signature.codomain):
        return call
    # The trial states differ in size and in shape, so a model that mixes them gives itself away.
    domain, rng = call.signature.domain, np.random.default_rng(0)
    unit = domain.filled(np.ones(state.shape)) * domain.per_channel(domain.scale)
    anomaly = domain.filled(state - domain.per_channel(domain.centre))
    wobble = 0.02 * np.abs(anomaly) * rng.standard_normal((3, *state.shape))
    trial = state - np.multiply.outer([0, 0.4, 0.2], anomaly) + wobble
    if not anomaly.any():
        trial += 1e-3 * unit * rng.random(trial.shape)
    count = max(map(len, held.stacks), default=1)
    rows = held.rows(np.linspace(0, count - 1, 3).astype(int))
    with suppress(ModelError):
        expected = call.values(trial, rows)
        spread = codomain.channel_norms(expected - expected.mean(axis=0)).max(axis=0)
        rounding = Derivation(dtype=call.precision).noise * codomain.channel_norms(expected).max(0)
        for way in ways:
            guard = _WithoutNumPy() if way == "functional_vmap" else nullcontext()
            with suppress(ModelError), call.seeded(), guard:
                got = replace(call, batching=way).values(trial, rows)
                if (codomain.channel_norms(got - expected) <= 1e-4 * spread + 4 * rounding).all():
                    return replace(call, batching=way)
    return call


class _WithoutNumPy(TorchFunctionMode):
    """Stops NumPy from reading a functional tensor, which has no memory and would crash Python."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func in _SHARING_MEMORY and torch._is_functional_tensor(args[0]):
            raise RuntimeError("it reads its input through NumPy")
        return func(*args, **(kwargs or {}))


def _is_about_dtype(error: Exception) -> bool:
    text = str(error).lower()
    return "double" in text and "float" in text


def _unusable(call: Call, failures: dict[Arrays, Exception], state: State) -> ModelError:
    """An error that quotes each kind of array's own, since only the user knows the right kind."""
    causes: dict[str, str] = {}
    for kind, error in failures.items():
        causes.setdefault(described(error), kind)
    text = "; ".join(
        cause if len(causes) == 1 else f"with a {kind} array, {cause}"
        for cause, kind in causes.items()
    )
    first = next(iter(failures.values()), None)
    if isinstance(call.wrapper.function, OnnxFunction):
        return ModelError(f"the {call.role} {call.wrapper.function.graph.label} failed: {first}")
    if ours := [error for error in failures.values() if isinstance(error, ModelError)]:
        return ours[0]
    if isinstance(first, TypeError) and not isinstance(call.wrapper, FixedOperator):
        hint = "it is called as (demo_u, demo_v, query); wrap one with no prompt in FixedOperator"
    elif isinstance(first, TypeError) and "argument" in str(first):
        hint = "a state goes by position, and each of `inputs` by its name"
        if call.wrapper.declared.hidden:
            hint += "; the hidden state is the second argument"
    else:
        hint = (
            f"it was given {_shapes_given(call, state)}; set `n` for another grid, give "
            "`channels_last` if it takes them so, or give it the axes that it needs, as in "
            "`lambda u: net(u[None, :, None])`"
        )
    return ModelError(f"the {call.role} raised {text} ({hint})")


def _shapes_given(call: Call, state: State) -> str:
    given = replace(call, arrays="numpy").for_function(state, call.signature.domain)
    shapes = each_array(np.shape, given)
    return f"a dict with the shapes {shapes}" if isinstance(given, dict) else f"the shape {shapes}"
