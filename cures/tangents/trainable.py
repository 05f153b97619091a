"""A user's torch model, called so that a loss has a gradient for its weights."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...core.arrays import Array, Eta
from ...core.operator import Held, Inputs
from ...errors import ModelError
from ...models.architectures import Options
from ...models.external.autocast import WithoutAutocast
from ...models.external.calling import Call
from ...models.external.model import ExternalModel
from ...models.external.outputs import as_values
from ...models.prompts import NO_PROMPT, Prompt
from ...models.signature import Signature
from ...models.training.tangent_term import STEPS, mean_rms, tangent_term
from .targets import Targets

# Of a difference, over the states' scale. A longer step measures a secant.
_LONGEST_STEP = 0.3

# An in-context model's inputs and outputs, as the user would give them. Others have none.
Demos = Sequence[Any]


class TrainableModel:
    """A model on batches, in eval mode and in full precision, which a difference needs."""

    def __init__(self, model: ExternalModel, signature: Signature) -> None:
        model.metadata.refuse_hidden("a tangent loss")
        self._model = model
        self._signature = signature
        self._call: Call | None = None
        self._has_autocast = False
        self._is_random = False
        self._draws = 0

    def errors(
        self, targets: Targets, held: Inputs, demos: Demos = (), eta: Eta | None = None
    ) -> tuple[Tensor, Tensor]:
        """The RMS errors of the outputs and of the tangents, in standard coordinates.

        The second is 0 if the targets have no directions.
        """
        domain, codomain = self._signature.domain, self._signature.output_space
        with self.calling(targets.input, held, demos, eta) as call:
            queries = [targets.input]
            if targets.direction.size:
                step = self._difference_step(targets, getattr(torch, call.dtype))
                queries.append(targets.input + step * domain.physical(targets.direction))
            own, *moved = self.outputs(call, [call.native(each) for each in queries], held)
        to_standard = call.native(codomain.to_standard)
        of_outputs = mean_rms((own - call.native(codomain.filled(targets.output))) * to_standard)
        if not moved:
            return of_outputs, torch.zeros_like(of_outputs)
        change = (moved[0] - own) * to_standard
        return of_outputs, tangent_term(change, 0.0, step, call.native(targets.response))

    @contextmanager
    def calling(
        self, queries: Array, held: Inputs, demos: Demos = (), eta: Eta | None = None
    ) -> Iterator[Call]:
        """The call for `outputs`. How to make it is found at the first queries that are met."""
        wants_gradient = torch.is_grad_enabled()
        with self._model.running(), torch.set_grad_enabled(wants_gradient):
            if self._call is None:
                self._call = self._found_call(queries[0], held, demos, eta)
            with WithoutAutocast() if self._has_autocast else nullcontext():
                yield replace(self._call, demos=demos, eta=eta)

    def outputs(self, call: Call, stacks: list[Tensor], held: Inputs) -> list[Tensor]:
        """The outputs for each stack of queries. A random model draws the same noise for each."""
        count = len(stacks[0])
        if not self._is_random:
            with call.quoting():
                together = call.batch(
                    torch.cat(stacks), call.native_held(Held(held), None, count * len(stacks))
                )
            return list(together.split(count))
        self._draws += 1
        outputs = []
        for stack in stacks:
            with call.quoting(), call.seeded(self._draws):
                outputs.append(call.batch(stack.clone(), call.native_held(Held(held), None, count)))
        return outputs

    def _found_call(self, query: Array, held: Inputs, demos: Demos, eta: Eta | None) -> Call:
        signature, prompt = self._signature, NO_PROMPT
        if demos:
            u = signature.domain.from_given(as_values(demos[0]))
            prompt = Prompt.of(u, signature.output_space.from_given(as_values(demos[1])))
        adapter = self._model.mapping(signature, prompt, Options(), eta).adapter
        with WithoutAutocast() as seen:
            call = adapter.call(query, Held(held), batched=True)
        if call.arrays != "torch":
            raise ModelError(f"only a torch model can be trained, and this one takes {call.arrays}")
        adapter.repeats.require_seedable()
        coarsest = seen.half_precision or getattr(torch, call.precision)
        if coarsest.itemsize not in STEPS:
            raise ModelError(
                f"a difference is lost in {coarsest}; keep the weights, and whatever the model "
                "computes, in float32"
            )
        self._has_autocast = seen.met_autocast
        self._is_random = adapter.is_random
        return call

    def _difference_step(self, targets: Targets, dtype: torch.dtype) -> float:
        """The step in standard coordinates, which follows how much the batch varies.

        Rounding follows the absolute size, so values far from their zero need a longer step.
        """
        domain, codomain = self._signature.domain, self._signature.output_space
        batch = domain.fitted([targets.input])
        varies = batch.has_scale & domain.scored
        size = 1.0
        if varies.any():
            size = float(np.sqrt(np.mean((batch.scale / domain.scale)[varies] ** 2)))
        squares = codomain.means((targets.output / codomain.per_channel(codomain.scale)) ** 2)
        absolute = max(
            (batch.rms / domain.scale)[domain.scored].max(),
            np.sqrt(squares[..., codomain.scored].max()),
        )
        step = 2 * float(np.sqrt(torch.finfo(dtype).eps * absolute / size))
        if step > _LONGEST_STEP:
            raise ModelError(
                f"a difference is lost in {dtype}: these values are {absolute / size:.2g} times as "
                "large as their variation; subtract their mean, or keep the model in float64"
            )
        return size * max(STEPS[dtype.itemsize], step)
