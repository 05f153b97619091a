"""Which argument of a function varies, and what goes in and comes out."""

from dataclasses import dataclass, replace

from ..core.space import Space
from ..core.stepping import Framing


@dataclass(frozen=True)
class Signature:
    """One use of a function: a map from one of its arguments to its output."""

    domain: Space
    # None while it is not known. The output is then handed on in the shape that it has.
    codomain: Space | None
    # The named input that varies, or None for the argument that goes by position.
    varied: str | None = None
    # The axes of frames on the varied argument, and on the output.
    framing: Framing = Framing()
    # Whether only the first of several predicted frames is wanted.
    first_frame: bool = False
    # For a model with a hidden state: whether it is called once for each predicted frame.
    is_unrolled: bool = False
    # The space of the state that is held while an input varies. A step's is its codomain.
    held_space: Space | None = None

    def unrolled(self, steps: int) -> "Signature":
        """From a state to the first frames of its run, for a model with a hidden state."""
        return replace(self, framing=Framing(predicts=steps), is_unrolled=True)

    def one_step(self) -> "Signature":
        """The inverse of `unrolled`."""
        return replace(self, framing=Framing(), is_unrolled=False)

    @property
    def is_step(self) -> bool:
        return self.codomain is self.domain

    @property
    def output_space(self) -> Space:
        assert self.codomain
        return self.codomain

    @property
    def input_shape(self) -> tuple[int, ...]:
        frames = self.framing.history
        return ((frames,) if frames else ()) + self.domain.state_shape

    @property
    def state_space(self) -> Space:
        """The space of the argument that goes by position."""
        if self.varied is None:
            return self.domain
        return self.held_space or self.codomain or self.domain

    @property
    def returned_frames(self) -> tuple[int, ...]:
        """The axis of frames in the function's output, if it has one."""
        return (self.framing.predicts,) if self.framing.predicts else ()

    @property
    def output_shape(self) -> tuple[int, ...]:
        frames = None if self.first_frame else self.framing.predicts
        return ((frames,) if frames else ()) + self.output_space.state_shape
