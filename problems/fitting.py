"""The spaces of a problem, fitted to its cases when they are first needed."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..core.arrays import States
from ..core.grid import Numbers
from ..core.space import Space
from ..core.state_form import StateForm
from ..errors import RequestError
from ..models.signature import Signature
from .arranging import arranged_output
from .cases import Cases
from .references.reference import Reference
from .references.table import Place
from .spaces import Flattened, output_space
from .truth import RecordedOutputs, Truth, finite


@dataclass
class FittedSpaces:
    """The domain and the codomain, with each channel's centre and scale over `cases`.

    Fitting reads every state and may call the solver, so parts of a problem share the whole's.
    """

    cases: Cases
    truth: Truth | None
    is_stepper: bool
    # What the user, the model or the solver said about a map's spaces.
    declared: Space | Mapping[str, Space] | None = None
    declared_output: Space | None = None
    # Whether a map's output lies on the points of its input, as for our own equations.
    keeps_points: bool = False
    # The form of given outputs. A solver's output shows its own fields.
    output_form: StateForm = field(default_factory=StateForm)

    @cached_property
    def domain(self) -> Space:
        cases = self.cases
        # A channel that starts at rest has its scale only in the outputs.
        needs_outputs = self.is_stepper and cases.space.channels and self.truth
        outputs = self.true_outputs(cases) if needs_outputs else ()
        return cases.space.fitted(map(cases.stack, cases.batches()), outputs)

    @cached_property
    def codomain(self) -> Space:
        if self.is_stepper:
            return self.domain
        return self.unfitted.output_space.fitted(self.true_outputs(self.cases))

    @property
    def signature(self) -> Signature:
        return Signature(self.domain, self.codomain, self.cases.varied)

    @cached_property
    def unfitted(self) -> Signature:
        """The same points with no centre and scale, which is enough for outputs."""
        return Signature(self.cases.space, self._output_points(), self.cases.varied)

    def true_outputs(self, cases: Cases) -> Iterator[States]:
        """The truth's outputs for each batch of these cases."""
        assert self.truth
        signature = self.unfitted
        for indices in cases.batches():
            batch = cases.subset(indices)
            outputs = self.truth.step(signature, batch, 0)(batch.stack())
            for index, output in zip(indices, outputs, strict=True):
                finite(signature.output_space.filled(output), f"state {index}")
            yield outputs

    def _output_points(self) -> Space:
        cases, truth = self.cases, self.truth
        if self.is_stepper:
            return cases.space
        if self.keeps_points or truth is None:
            return copy.copy(cases.space)
        if isinstance(truth, RecordedOutputs):
            first, form = truth.outputs[0], self.output_form
        elif isinstance(truth, Reference):
            first = truth.table.array(truth.table.rows[Place(truth.kept[0], 0)].output)
            form = self.output_form
        else:
            assert truth.tangents
            one = cases.subset([0])
            solver = truth.tangents.operator(Signature(cases.space, None, cases.varied))
            first = solver.holding(one.held_at())(one.stack())[0]
            if shapes := solver.returned_fields:
                first = {name: np.zeros(shape, first.dtype) for name, shape in shapes.items()}
            first, form = arranged_output(
                first, self.output_form.channels_last, self.declared_output
            )
        known = [cases.space, *cases.inputs.spaces.values()]
        if isinstance(self.declared, Mapping):
            known += self.declared.values()
        if not form.fields:
            return output_space(self.declared_output, known, np.asarray(first)).with_form(form)
        if first.ndim == 1:
            return Numbers(len(first)).with_form(form)
        declared = self.declared_output and self.declared_output.with_channels(None)
        points = output_space(declared, known, np.asarray(first[0]))
        if points.given_shape != first.shape[1:] or isinstance(points, Numbers | Flattened):
            raise RequestError(
                f"each field of the output has the shape {first.shape[1:]}, which is no grid; give "
                "its points as `output_space`, or each of a few numbers as a field of its own"
            )
        return points.with_channels(len(first), is_complex=points.is_complex).with_form(form)
