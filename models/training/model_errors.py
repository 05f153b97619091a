"""A user's model against the truth's outputs and tangents, with a gradient for its weights."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...core.arrays import Array, Eta
from ...core.operator import STATE, Inputs
from ...errors import ModelError
from ..architectures import Options
from ..external.calling import Call, as_values
from ..external.model import ExternalModel
from ..prompts import NO_PROMPT, Prompt
from ..signature import Signature
from .precision import WithoutAutocast, difference_step
from .tangent_term import STEPS, mean_rms, tangent_term
from .true_tangents import Draw, Targets, TrueTangents


class Examples(NamedTuple):
    """A batch, with one of its arguments varying."""

    targets: Targets
    held: Inputs

    @classmethod
    def of(
        cls, truth: TrueTangents, signature: Signature, arguments: Inputs, draw: Draw | None
    ) -> "Examples":
        """`arguments` has a stack under each name, as the user gave it."""
        held = {name: stack for name, stack in arguments.items() if name != signature.varied}
        stack, count = arguments[signature.varied], max(map(len, arguments.values()))
        stack = stack.astype(np.result_type(stack, float))[np.arange(count) % len(stack)]
        return cls(truth.targets(signature.domain.from_given(stack), held, draw), held)


class ModelErrors:
    """RMS errors in standard coordinates, where no zero, unit or mesh decides them."""

    def __init__(self, model: ExternalModel, signature: Signature) -> None:
        self._model, self._signature = model, signature
        self._call: Call | None = None
        self._has_autocast = self._is_random = False
        self._draws = 0

    def __call__(
        self, examples: Examples, demos: Sequence[Any] = (), eta: Eta | None = None
    ) -> tuple[Tensor, Tensor]:
        """That of the outputs, and that of the tangents, which is 0 if no direction is given."""
        targets, (domain, codomain) = examples.targets, self._spaces
        with self._calling(examples, demos, eta) as call:
            queries, dtype = [targets.input], getattr(torch, call.dtype)
            if targets.direction.size:
                step = difference_step(self._signature, targets, dtype)
                queries.append(targets.input + step * domain.physical(targets.direction))
            own, *moved = self._outputs(call, queries, examples.held)
        to_standard = call.native(codomain.to_standard)
        outputs = mean_rms((own - call.native(codomain.filled(targets.output))) * to_standard)
        if not moved:
            return outputs, torch.zeros_like(outputs)
        change = (moved[0] - own) * to_standard
        return outputs, tangent_term(change, 0.0, step, call.native(targets.response))

    def anomaly_errors(
        self, examples: Examples, demos: Sequence[Any] = (), eta: Eta | None = None
    ) -> Array:
        """For each state and channel, at the worst frame."""
        with torch.no_grad(), self._calling(examples, demos, eta) as call:
            own = as_values(self._outputs(call, [examples.targets.input], examples.held)[0])
        true, codomain = examples.targets.output, self._spaces[1]
        errors = codomain.anomaly_errors(own - true, true)
        return np.asarray(np.fmax.reduce(errors.reshape(len(own), -1, len(codomain.scale)), 1))

    @property
    def _spaces(self) -> tuple[Any, Any]:
        return self._signature.domain, self._signature.output_space

    def _outputs(self, call: Call, queries: list[Array], held: Inputs) -> Sequence[Tensor]:
        """For each stack of queries. A random model draws the same noise for each."""
        count = len(queries[0])
        if not self._is_random:
            together = call.native(np.concatenate(queries))
            with call.quoting():
                outputs = call.batch(together, call.held(held, None, len(together)))
            return list(outputs.split(count))
        self._draws, outputs = self._draws + 1, []
        for stack in queries:
            with call.quoting(), call.seeded(self._draws):
                outputs.append(call.batch(call.native(stack), call.held(held, None, count)))
        return list(outputs)

    @contextmanager
    def _calling(self, examples: Examples, demos: Sequence[Any], eta: Eta | None) -> Iterator[Call]:
        """In eval mode and in full precision, which a difference needs."""
        card, wants_gradient = self._model.metadata, torch.is_grad_enabled()
        names = [name for name in (self._signature.varied, *examples.held) if name != STATE]
        has_state = len(names) == len(examples.held)
        eta = eta if card.takes_eta and card.receives_eta(names, has_state=has_state) else None
        with self._model.running(), torch.set_grad_enabled(wants_gradient):
            self._call = self._call or self._found_call(examples, demos, eta)
            with WithoutAutocast() if self._has_autocast else nullcontext():
                yield replace(self._call, demos=demos, eta=eta)

    def _found_call(self, examples: Examples, demos: Sequence[Any], eta: Eta | None) -> Call:
        sides = (s.from_given(as_values(d)) for s, d in zip(self._spaces, demos, strict=False))
        prompt = Prompt.of(*sides) if demos else NO_PROMPT
        adapter = self._model.mapping(self._signature, prompt, Options(), eta).adapter
        with WithoutAutocast() as seen:
            call = adapter.call(examples.targets.input[0], examples.held, batched=True)
        if call.arrays != "torch":
            raise ModelError(f"only a torch model can be trained, and this one takes {call.arrays}")
        adapter.repeats.require_seedable()
        coarsest = seen.half_precision or getattr(torch, call.precision)
        if coarsest.itemsize not in STEPS:
            raise ModelError(
                f"a difference is lost in {coarsest}; keep the weights, and whatever the model "
                "computes, in float32"
            )
        self._has_autocast, self._is_random = seen.met_autocast, adapter.is_random
        return call
