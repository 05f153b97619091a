"""Checking what a user's function has returned, with a remedy for each mistake."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from ...core.state_form import Shape, StateForm
from ...errors import ModelError
from ..signature import Signature


def checked_output(output: object, signature: Signature, form: StateForm, role: str) -> np.ndarray:
    """One output in the codomain's shape. Axes of length 1 do not matter."""
    who, codomain = f"the {role}", signature.codomain
    if codomain is None:
        if isinstance(output, Mapping):
            return np.concatenate([_array(each, who).ravel() for each in output.values()])
        return _array(output, who)
    frames, shape = signature.returned_frames, codomain.given_shape
    values: np.ndarray | dict[str, np.ndarray]
    if form.fields:
        values = _fields(output, form, who)
        for name, wanted in form.field_shapes(shape).items():
            _check(values[name], (*frames, *wanted), signature, form, f"{who}'s field {name}")
    else:
        values = _array(output, who)
        _check(values, (*frames, *form.array_shape(shape)), signature, form, who)
    states = codomain.filled(codomain.from_given(form.from_function(values, frames, shape)))
    return states[0] if signature.first_frame else states


def _fields(output: object, form: StateForm, who: str) -> dict[str, np.ndarray]:
    names = [field.name for field in form.fields]
    wanted = f"return a dict with the fields {', '.join(names)}"
    if not isinstance(output, Mapping):
        raise ModelError(f"{who} returned {type(output).__name__}; {wanted}")
    if missing := [name for name in names if name not in output]:
        raise ModelError(f"{who} returned no {missing[0]!r}; {wanted}")
    if unknown := [name for name in output if name not in names]:
        raise ModelError(f"{who} returned {unknown[0]!r:.40}, which the data lacks; {wanted}")
    return {name: _array(output[name], f"{who}'s field {name}") for name in names}


def _array(output: object, who: str) -> np.ndarray:
    if isinstance(output, tuple | Mapping | str | None):
        remedy = "return only one array"
        if isinstance(output, tuple) and len(output) == 2 and who == "the model":
            remedy += ", or give `FixedOperator(f, hidden=True)` if the second is a hidden state"
        elif isinstance(output, Mapping):
            remedy += ", or give the states as a dict too"
        raise ModelError(f"{who} returned {type(output).__name__}; {remedy}")
    try:
        return as_values(output)
    except (TypeError, ValueError, RuntimeError) as error:  # JAX fails only when it is read
        raise ModelError(
            f"{who} returned {type(output).__name__}, not an array ({described(error)})"
        ) from error


def _check(
    values: np.ndarray, shape: Shape, signature: Signature, form: StateForm, who: str
) -> None:
    if np.iscomplexobj(values) and not signature.output_space.is_complex:
        raise ModelError(
            f"{who} returned complex values; return their real part, or give complex states"
        )
    got, wanted = values.squeeze().shape, tuple(size for size in shape if size > 1)
    if got != wanted:
        raise ModelError(
            f"expected an output of shape {shape}, got {values.shape} from {who}; "
            f"{_remedy(got, wanted, signature, form)}"
        )


def _remedy(got: Shape, wanted: Shape, signature: Signature, form: StateForm) -> str:
    if sorted(got) == sorted(wanted):
        place = "last" if form.channels_last else "first"
        return f"put its axes in the order of the state's, with any channels {place}"
    if not signature.is_step:
        return "the model and the truth must return the same shape, which is that of `output_space`"
    if signature.framing.predicts and not signature.is_unrolled:
        return "with `predicts`, return that many frames on a new first axis"
    if wanted in (got[1:], got[:-1]):
        return (
            "return one frame, give `predicts` if it returns several, or give `channels` if a "
            "state holds several fields"
        )
    return (
        "return one value for each point of the state, or set `n` to its grid; for a map that is "
        "not a step in time, give `inputs` in place of `states`"
    )


def as_values(output: Any) -> np.ndarray:
    """A copy on the CPU, in float64 or complex128."""
    if torch.is_tensor(output):
        kind = torch.complex128 if output.is_complex() else torch.float64
        return output.detach().resolve_conj().cpu().to(kind, copy=True).numpy()
    return np.array(output, dtype=complex if np.iscomplexobj(output) else float)


def described(error: BaseException) -> str:
    text = " ".join(str(error).split())
    return f"{type(error).__name__}: {text if len(text) < 400 else f'{text[:150]} … {text[-240:]}'}"
