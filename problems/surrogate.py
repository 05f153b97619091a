"""A model as it is called on a problem: with its prompt, its inputs and its history."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ..core.arrays import Array, Eta, State
from ..core.operator import MAX_DENSE, Held, Operator, Tangent
from ..core.scaling import StandardOperator
from ..core.state_form import StateForm
from ..core.stepping import Framing, History, Identity
from ..core.threads import one_blas_thread
from ..models.architectures import Options
from ..models.model import Model
from ..models.prompts import Prompt
from ..models.signature import Signature
from .cases import Indices, StepInputCases
from .demos import assumptions_of_prompt, prompt_of
from .making_truth import eta_for
from .problem import Problem
from .prompting import Prompting
from .trajectory import Trajectory, noise_seeds
from .warm_up import StepInGroups, WarmUp


@dataclass
class Surrogate:
    """One model under one prompt on one problem. Audits, studies and cards all start from it.

    States are in the user's units, and tangents in the standard coordinates of the problem.
    """

    model: Model
    problem: Problem
    prompting: Prompting

    @cached_property
    def options(self) -> Options:
        return self.model.metadata.options.model_validate(self.prompting.options)

    @cached_property
    def prompt(self) -> Prompt:
        return prompt_of(self.problem, self.model.metadata, self.prompting, self.options)

    @cached_property
    def operator(self) -> Operator:
        """The model with its prompt fixed. Its named inputs are still to be given."""
        return self.operator_with(self.prompt, self.problem.definition.eta)

    def operator_with(self, prompt: Prompt, eta: Eta | None) -> Operator:
        problem, framing = self.problem, self.framing
        # While an input varies, only the first of the predicted frames is looked at.
        predicts = None if problem.is_stepper else self.model.metadata.predicts
        if predicts:
            framing = Framing(predicts=predicts)
        spaces = problem.domain, problem.codomain
        signature = Signature(*spaces, problem.cases.varied, framing, first_frame=bool(predicts))
        eta = eta_for(self.model, problem.definition, eta)
        return StandardOperator(self.model.mapping(signature, prompt, self.options, eta), *spaces)

    @property
    def framing(self) -> Framing:
        """How many frames of the varying argument go in, and how many come out."""
        return self.model.metadata.framing if self.problem.is_stepper else Framing()

    @property
    def assumptions(self) -> list[str]:
        """What was guessed because nobody gave it."""
        of_prompt = assumptions_of_prompt(self.problem, self.model.metadata, self.prompting)
        return self.problem.assumptions + of_prompt

    @property
    def form(self) -> StateForm:
        """How the model takes a state. Its own declaration of `channels_last` comes first."""
        space, declared = self.problem.cases.space, self.model.channels_last
        is_last = space.form.channels_last if declared is None else declared
        return replace(space.form, channels_last=is_last and space.has_channel_axis)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Keep the user's modules in eval mode, and leave them as they were afterwards."""
        with ExitStack() as stack:
            if self.problem.cases.space.size <= MAX_DENSE:
                stack.enter_context(one_blas_thread())
            for function in (self.model, self.problem.given.solver):
                if isinstance(function, Model):
                    stack.enter_context(function.running())
            yield

    # The same model elsewhere

    def on(self, problem: Problem) -> "Surrogate":
        """On a part or a view of its problem, with the same prompt."""
        if problem is self.problem:
            return self
        other = self.with_problem(problem)
        if problem.spaces is self.problem.spaces:
            other.operator = self.operator
        return other

    def with_problem(self, problem: Problem) -> "Surrogate":
        """The same, but with an operator of its own, which is made when it is first needed."""
        other = replace(self, problem=problem)
        other.prompt = self.prompt
        return other

    def with_operator(self, operator: Operator) -> "Surrogate":
        """With another operator between the same spaces, such as a corrected one."""
        other = replace(self)
        other.prompt, other.operator = self.prompt, operator
        return other

    def under_each_prompt(self) -> Iterator["Surrogate"]:
        """Itself, and then itself under each further one of the `contexts`."""
        yield self
        for seed in self.prompting.seeds(self.model.metadata, self.prompting.contexts)[1:]:
            yield replace(self, prompting=self.prompting.with_seed(seed))

    def varying(self, name: str | None) -> "Surrogate":
        """As a map from one of its named inputs. With None it stays as it is."""
        return self.on(self.problem.varying(name, self.framing.reads)) if name else self

    def views(self) -> list["Surrogate"]:
        """One for each argument that can be differentiated, the main one first."""
        return [self.on(view) for view in self.problem.views(self.framing.reads)]

    # Calling it

    def step(self, indices: Indices, number: int = 0) -> Operator:
        """The model with the inputs that go with the newest frame that it reads at this step."""
        cases = self.problem.cases.subset(indices)
        if isinstance(cases, StepInputCases):
            held = cases.held_at(whole_history=bool(self.model.metadata.history))
        else:
            held = cases.held_at(number + self.framing.reads - 1)
        return self.operator.holding(held)

    def first_frames(self, indices: Indices, start: int = 0) -> Array:
        """The true frames that the model reads first, `start` steps along each case's run."""
        return self.problem.true_frames(indices, start, start + self.framing.reads)

    def trajectory(
        self, indices: Indices, start: int = 0, *, members: int = 1, frames: Array | None = None
    ) -> Trajectory:
        """The model's runs from these cases, `start` steps along their true runs or from `frames`.

        A random model draws new noise at each step, and for each of a case's `members`. One with
        a hidden state first reads the true frames before the start.
        """
        framing, repeated = self.framing, np.repeat(indices, members)
        cases = self.problem.cases.subset(repeated)
        streams = 2 * (repeated * members + np.arange(len(repeated)) % members)

        seeds_at = partial(noise_seeds, self.prompting.seed, streams)
        warm_up = WarmUp(self.problem, cases, start) if self.model.metadata.hidden else None

        def step_at(number: int) -> Operator:
            inputs = cases.inputs_at(start + number + framing.reads - 1)
            held = Held(inputs, seeds=seeds_at(start + number))
            if warm_up:
                return StepInGroups(self.operator, held, warm_up.groups)
            return framing.step(self.operator.holding(held), number)

        if frames is None:
            frames = self.first_frames(indices, start)
        windows = np.repeat(frames, members, axis=0)
        windows = windows[:, np.arange(framing.window).clip(0, framing.reads - 1)]
        states = windows if framing.has_window else windows[:, 0]
        hidden = warm_up.hidden_states(self.operator, seeds_at) if warm_up else None
        return Trajectory(self.problem.domain, step_at, states, framing, hidden=hidden)

    def unrolled(self, case: int, steps: int) -> Operator:
        """For a model with a hidden state: from a first state to all the frames of its run."""
        problem, cases = self.problem, self.problem.cases.subset([case])
        each_step = [cases.inputs_at(number) for number in range(steps)]
        inputs = {name: np.stack([each[name] for each in each_step], 1) for name in each_step[0]}
        signature = problem.spaces.signature.unrolled(steps)
        eta = eta_for(self.model, problem.definition, problem.definition.eta)
        operator = self.model.mapping(signature, self.prompt, self.options, eta)
        return StandardOperator(operator, problem.domain, problem.domain).with_inputs(inputs)

    def true_trajectory(self, indices: Indices, start: int = 0) -> Trajectory:
        """The true runs that `trajectory` should follow: they begin at the last frame it reads."""
        return self.problem.true_trajectory(indices, start + self.framing.reads - 1)

    def history(self, case: int, state: State | None = None) -> History:
        """How the model's first input and the truth's depend on the case's state, or on another.

        Data cannot show that, so there each of the recorded frames is taken to move with the state.
        """
        problem, earlier = self.problem, self.framing.reads - 1
        own = problem.cases[case] if state is None else state
        steps: list[Tangent] = []
        if earlier and problem.has_tangents:
            steps = problem.true_tangents(case, own, 0, earlier)
        elif earlier:
            moved = problem.domain.filled(own - problem.cases[case])
            steps = [Identity(frame + moved) for frame in self.first_frames([case])[0, 1:]]
        return History.of(own, steps, stacked=bool(self.framing.history))
