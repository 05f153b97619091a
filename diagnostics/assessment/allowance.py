"""What a card may spend on its explanation, so that most calls of the model go to the grades."""

from functools import cached_property

from ...core.growth import most_pushes
from ...errors import ModelError
from ...problems.surrogate import Surrogate
from ..audit.comparison import COMPOUNDED_STEPS
from ..audit.probes import Probes

# The audit gets this share of the calls that the runs make, and so does an ungraded gradient.
_SHARE = 0.2
# Short runs still get an explanation: so many calls of a black box, or so many values of autodiff.
_LEAST_CALLS, _LEAST_VALUES = 4000, 2**23
# With autodiff, a single state is audited even beyond that, if it takes at most this many values.
_VALUES_FOR_ONE_STATE = 2**27
# The Jacobian only explains the grades, so a few states are enough for it.
_AUDITED_STATES = 16


class Allowance:
    """The directions that may be pushed through a model whose runs take `calls` states in all."""

    def __init__(self, surrogate: Surrogate, calls: int) -> None:
        self._surrogate, self._calls = surrogate, calls
        problem = surrogate.problem
        self._size = max(problem.domain.size, problem.codomain.size) * surrogate.framing.window

    @cached_property
    def is_black_box(self) -> bool:
        """Whether each direction costs two calls, and a gradient two for each value of a state."""
        window = self._surrogate.history(0).to_model.output
        try:
            tangent = self._surrogate.step([0]).linearize(window)
        except ModelError:  # the audit will say why
            return False
        return tangent.derivation.method == "finite_differences"

    @property
    def _directions(self) -> int:
        share = round(_SHARE * self._calls)
        if self.is_black_box:
            return max(share, _LEAST_CALLS) // 2
        return max(share, _LEAST_VALUES // self._size)

    def for_the_audit(self) -> tuple[int, int | None]:
        """How many states to audit, and the most columns at each. None sets no limit."""
        probes = Probes(self._surrogate.problem, self._surrogate.framing.window)
        further = 0
        if not probes.dense:
            further = probes.total - probes.count
            if self._surrogate.problem.is_stepper:
                further += COMPOUNDED_STEPS + most_pushes(self._size)
        directions, for_one = self._directions, probes.count + further
        if not self.is_black_box:
            directions = max(directions, min(for_one, _VALUES_FOR_ONE_STATE // self._size))
        states = min(directions // for_one, _AUDITED_STATES)
        if states:
            is_ample = states == _AUDITED_STATES and not self.is_black_box
            return states, None if is_ample else probes.count
        columns = directions - further
        return int(columns >= (probes.basis.shells <= 1).sum()), columns

    def for_gradients(self, view: Surrogate, steps: int) -> int:
        """At how many states to take a black box's gradient, if there is no true one."""
        return self._directions // (steps * view.problem.domain.size * view.framing.window)
