"""Calling a user's function, on one state or on a batch. Audits, runs and repair all go through it.

`Call.one` and `Call.batch` take and return the function's own kind of array, on its own device.
"""

import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from operator import itemgetter
from typing import Any, Literal, TypeAlias

import numpy as np
import torch

from ...core.arrays import Eta, States
from ...core.operator import Held
from ...core.space import Space
from ...core.state_form import Shape, StateForm
from ...core.tensors import to_device
from ...errors import ModelError
from ..signature import Signature
from .autocast import WithoutAutocast
from .dispatch import Arguments, Dispatch
from .generators import Generator, seed_apart, states_kept
from .native import Arrays, Native, NativeHeld, each_array, first_array, kind_of
from .nnx import unharmed
from .outputs import as_values, checked_output, described
from .wrappers import ContextModel, FixedOperator

# An index that adds axes of length 1 to an array.
Index: TypeAlias = tuple[slice | None, ...]
# How a batch is passed: as it is, with an axis for one channel, through vmap, or state by state.
Batching: TypeAlias = Literal["own_axis", "with_channel", "vmap", "functional_vmap", "loop"]

CPU = torch.device("cpu")


@dataclass(frozen=True)
class Call:
    """A user's callable as a function of the argument that varies, and of those that are held."""

    wrapper: ContextModel
    # "model" or "truth", for messages.
    role: str
    signature: Signature
    demos: Sequence[Any] = ()
    # None unless the function asks for it.
    eta: Eta | None = None
    arrays: Arrays = "torch"
    dtype: str = "float64"
    device: torch.device = CPU
    # The coarser of the input's and the output's dtype.
    precision: str = "float64"
    # How many axes of length 1 go before one state.
    added_axes: int = 0
    # Whether a state of one field gets a last axis of length 1, as its channel.
    adds_last_axis: bool = False
    batching: Batching = "loop"
    # Whether it answers in the kind of array that it is given.
    keeps_kind: bool = False
    # Whether it enters an autocast of its own, which is then turned off.
    drops_autocast: bool = False
    compiled: Callable[[Native, NativeHeld], Native] | None = None
    dispatch: Dispatch | None = None
    # The generators that it was seen to draw from.
    generators: Sequence[Generator] = ()
    # The shape of each field of its first output, if that was a dict.
    returned_fields: dict[str, Shape] = field(default_factory=dict)
    nnx_parts: Sequence[Any] = ()
    # The masks that are on the function's device already.
    sent_masks: Mapping[Space, Native] = field(default_factory=dict)

    @property
    def is_dispatched(self) -> bool:
        return bool(self.dispatch) and self.arrays == "numpy"

    @property
    def library(self) -> Any:
        return {"torch": torch, "numpy": np}.get(self.arrays) or sys.modules["jax"].numpy

    @property
    def batches_with_gradients(self) -> bool:
        """Whether a batch keeps its graph. Autograd cannot pass `functional_vmap`'s copies."""
        return self.batching not in ("loop", "functional_vmap")

    def native(self, values: Any) -> Native:
        """A fresh copy in the function's own kind of array, since it may write into it.

        Integers and booleans stay what they are.
        """
        if torch.is_tensor(values) and self.arrays == "torch":
            kind = getattr(torch, self.dtype)
            return values.to(self.device, kind if values.is_floating_point() else None, copy=True)
        values = np.array(values, order="C")
        complex_type = "complex128" if self.dtype == "float64" else "complex64"
        dtype = {"f": self.dtype, "c": complex_type}.get(values.dtype.kind, values.dtype.name)
        if self.arrays == "torch":
            return torch.from_numpy(values).to(self.device, getattr(torch, dtype))
        if self.arrays == "jax":
            return self.library.asarray(values, None if values.dtype.kind in "biu" else dtype)
        return values.astype(dtype)[()]

    def with_constants_sent(self) -> "Call":
        """With its masks and demos on the device, so that no call has to send them again."""
        if self.arrays != "torch" or self.device == CPU:
            return self
        spaces = self.signature.domain, self.signature.output_space
        masks = {space: self.native(space.mask) for space in spaces if space.mask is not None}
        return replace(self, sent_masks=masks, demos=[*map(self.native, self.demos)])

    def mask_of(self, space: Space) -> Native:
        return self.sent_masks[space] if space in self.sent_masks else self.native(space.mask)

    def native_held(self, held: Held, row: int | None = 0, count: int = 0) -> NativeHeld:
        """One row of each held argument, or with `row` None a stack of `count` rows."""
        rows = np.arange(count) if row is None else row
        stacks = NativeHeld([] if held.state is None else [held.state], dict(held.inputs))
        return stacks.map(lambda stack: self.native(stack[rows % len(stack)]))

    def wants_channels_last(self, space: Space) -> bool:
        """Whether the function takes this space's channels last. Its own declaration decides."""
        declared = self.wrapper.declared.channels_last
        return space.form.channels_last if declared is None else declared

    def form_of(self, space: Space) -> StateForm:
        is_last = self.wants_channels_last(space) and space.has_channel_axis
        return StateForm(is_last, space.form.fields)

    def for_function(self, states: Native, space: Space) -> Native:
        """States of this space, as the function takes them."""
        return self._formed(space.as_given(states), space)

    def _formed(self, given: Native, space: Space) -> Native:
        states = self.form_of(space).for_function(given, space.given_shape, self.library)
        return states[..., None] if self.adds_last_axis else states

    def raw(self, query: Native, held: NativeHeld, index: Index | None = None) -> Any:
        """Whatever the function returns. `index` adds axes to each argument."""
        if self.compiled and index is None:
            return self.compiled(query, held)
        return self.called(*self.arguments(query, held, index), query)

    def tried(self, query: Native, held: NativeHeld) -> Any:
        """The output of a trial, which raises an error if this is no way to call the function."""
        return self.raw(query, held)

    def called(self, first: list[Native], named: dict[str, Native], query: Native) -> Any:
        if self.dispatch and self.is_dispatched:
            return self.dispatch.outputs(self.wrapper.function, [(first, named)])[0]
        with (
            WithoutAutocast() if self.drops_autocast else nullcontext(),
            unharmed(self.nnx_parts, query) if self.nnx_parts else nullcontext(),
        ):
            return self.wrapper(*first, **named)

    def arguments(self, query: Native, held: NativeHeld, index: Index | None) -> Arguments:
        signature, domain = self.signature, self.signature.domain
        if signature.varied is None:
            arguments = NativeHeld([self.for_function(query, domain)], held.by_name)
        else:
            # A named input reaches the function in the form that the user gave it.
            varied = domain.form.for_function(
                domain.as_given(query), domain.given_shape, self.library
            )
            state = [self._formed(each, signature.state_space) for each in held.by_position]
            arguments = NativeHeld(state, held.by_name | {signature.varied: varied})
        index = (None,) * self.added_axes if index is None else index
        if index:
            arguments = arguments.map(partial(each_array, itemgetter(index)))
        first, named = arguments
        if isinstance(self.wrapper, FixedOperator):
            return [*first, *([] if self.eta is None else [self.eta])], named
        spaces = domain, signature.codomain or domain
        demos = map(self._formed, map(self.native, self.demos), spaces)
        return [*demos, *first], named

    def one(self, query: Native, held: NativeHeld) -> Native:
        """The output in the codomain's shape, with zeros at masked points."""
        return self.tidied(self.raw(self.guarded(query), held), ())

    @property
    def is_looped(self) -> bool:
        """Whether the states of a batch go through the function one by one just now."""
        needs_graph = torch.is_grad_enabled() and not self.batches_with_gradients
        return self.batching == "loop" or needs_graph

    @property
    def batch_index(self) -> Index:
        return (slice(None), None) if self.batching == "with_channel" else ()

    def batch(self, queries: Native, held: NativeHeld) -> Native:
        """The outputs for a stack of states. `held` has a row for each."""
        if self.is_looped:
            rows = (held.map(itemgetter(row)) for row in range(len(queries)))
            return self.library.stack([*map(self.one, queries, rows)])
        if self.batching in ("vmap", "functional_vmap"):
            vmap = torch.vmap if self.arrays == "torch" else sys.modules["jax"].vmap
            # The functional kind is for a model that fills a spectrum by slices.
            one = self.one if self.batching == "vmap" else torch.func.functionalize(self.one)
            with warnings.catch_warnings():  # the user did not ask for vmap, and cannot act on this
                warnings.filterwarnings("ignore", "There is a performance drop")
                return vmap(one)(queries, held)
        outputs = self.raw(self.guarded(queries), held, self.batch_index)
        count = len(first_array(outputs))
        if count != len(queries):
            raise ModelError(f"the {self.role} returned {count} outputs for a batch")
        return self.tidied(outputs, (len(queries),))

    def guarded(self, query: Native) -> Native:
        """The query with no derivative through its masked values, which may be NaN."""
        domain = self.signature.domain
        if domain.mask is None or self.arrays == "numpy":
            return query
        stop = torch.detach if self.arrays == "torch" else sys.modules["jax"].lax.stop_gradient
        return self.library.where(self.mask_of(domain), query, stop(query))

    def tidied(self, output: Native, leading: Shape) -> Native:
        """An output in the codomain's shape, in the function's own kind of array."""
        signature, library = self.signature, self.library
        codomain = signature.output_space
        if self.arrays != "jax":  # the function may write its next output into the same array
            output = each_array(torch.clone if kind_of(output) == "torch" else np.array, output)
        axes = (*leading, *signature.returned_frames)
        output = self.form_of(codomain).from_function(output, axes, codomain.given_shape, library)
        output = codomain.from_given(output, library.concatenate)
        if signature.first_frame:
            output = output[:, 0] if leading else output[0]
        if codomain.mask is None:
            return output
        return library.where(self.mask_of(codomain), output, 0)

    @contextmanager
    def seeded(self, seed: int = 0) -> Iterator[None]:
        """The same noise for the same seed. The user's own random streams are left as they were."""
        others = [] if self.device.type == "cpu" else [self.device]
        with (
            torch.random.fork_rng(others, device_type=self.device.type if others else "cpu"),
            states_kept(self.generators),
        ):
            seed_apart(self.generators, seed)
            torch.default_generator.manual_seed(seed)
            if self.device.type == "cuda":
                torch.cuda.default_generators[self.device.index or 0].manual_seed(seed)
            elif self.device.type == "mps":
                torch.mps.manual_seed(seed)
            yield

    def values(self, states: States, held: Held, *, seeded: bool = True) -> States:
        """The checked outputs for a stack of states, in NumPy."""
        if self.dispatch and self.is_dispatched:
            rows = ((self.native(u), self.native_held(held, row)) for row, u in enumerate(states))
            calls = [self.arguments(*row, None) for row in rows]
            with self.guarding():
                returned = self.dispatch.outputs(self.wrapper.function, calls)
            return np.array([*map(self.checked, returned)])
        if self.batching != "loop" and len(states) > 1:
            with self.guarding():
                rows_held = self.native_held(held, None, len(states))
                return as_values(self.batch(self.native(states), rows_held))
        outputs = []
        for row, state in enumerate(states):
            with self.guarding(), self.seeded(held.seed(row)) if seeded else nullcontext():
                output = self.raw(self.native(state), self.native_held(held, row))
            outputs.append(self.checked(output))
        return np.array(outputs)

    def tensors(self, states: Native, held: Held) -> Native:
        """The outputs for a stack of states, without leaving the device."""
        with self.guarding():
            if self.batching != "loop":
                outputs = self.batch(self.native(states), self.native_held(held, None, len(states)))
                return to_device(outputs, self.device)
            each = []
            for row, state in enumerate(states):
                with self.seeded(held.seed(row)):
                    each.append(self.one(self.native(state), self.native_held(held, row)))
            return to_device(torch.stack(each), self.device)

    @contextmanager
    def guarding(self) -> Iterator[None]:
        with self.quoting(), torch.no_grad(), np.errstate(all="ignore"):
            yield

    @contextmanager
    def quoting(self) -> Iterator[None]:
        """Whatever the function or its derivative raises becomes a `ModelError`."""
        try:
            yield
        except Exception as error:
            raise ModelError(f"the {self.role} raised {described(error)}") from error

    def checked(self, output: object) -> np.ndarray:
        """One output in the codomain's shape, in NumPy."""
        codomain = self.signature.codomain
        form = self.form_of(codomain) if codomain else StateForm()
        return checked_output(output, self.signature, form, self.role)
