"""The best weights that a run of training has met."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ...models.header import Header
from ...models.model import Model
from ...models.training.loop import DivergedError, OnProgress, TrainingLoop

# Each stage of training is scored this many times, and the best few of those weights are kept.
_CHECKS, _KEPT = 8, 2
# If all of those do harm, these shares of the way from the given weights to the best are tried.
_SHARES = (0.9, 0.6)


@dataclass(frozen=True, eq=False)
class Candidate:
    """The weights after some steps of training, or a share of the way to them."""

    step: int
    score: float
    weights: Sequence[Tensor]
    share: float = 1.0

    @property
    def record(self) -> dict[str, float]:
        if self.share < 1:
            return {"kept_step": self.step, "kept_share": self.share}
        return {"kept_step": self.step}


@dataclass(frozen=True)
class Tuned:
    """A copy of the model with one candidate's weights, and the record of how it was made."""

    # As the user gets it, and as a card takes it.
    model: Any
    assessed: Model
    record: dict[str, Any]
    # Only a checkpoint of ours has one.
    header: Header | None = None


class Shortlist:
    """Candidates for `weights`. `score` is of whatever they hold at the time; lower is better."""

    def __init__(self, weights: Sequence[Tensor], score: Callable[[], float]) -> None:
        self._weights = weights
        self._score = score
        # For each stage of training, the candidates that beat the given weights, the best first.
        self._stages: list[list[Candidate]] = []
        self.given = Candidate(0, score(), self._copied())
        self.steps = 0
        self.was_interrupted = False

    def follow(self, loop: TrainingLoop, on_progress: OnProgress) -> None:
        """Run one stage of training to its end, or until it diverges or Ctrl-C is pressed."""
        self._stages.append([])
        start, checks = time.perf_counter(), 0
        try:
            for _ in loop.steps():
                self.steps += 1
                loop.seconds = time.perf_counter() - start  # the scoring counts too
                on_progress(loop.done)
                if int(loop.done * _CHECKS) > checks:
                    checks = int(loop.done * _CHECKS)
                    self._consider()
        except DivergedError:
            pass
        except KeyboardInterrupt:
            self._consider()
            self.was_interrupted = True
            message = f"stopped at step {self.steps}, with the best weights so far"
            warnings.warn(message, stacklevel=1)

    @property
    def finalists(self) -> list[Candidate]:
        """The best of each stage, with the lowest score first."""
        return sorted((stage[0] for stage in self._stages if stage), key=lambda each: each.score)

    def reserves(self) -> Iterator[Candidate]:
        """The other candidates that score better than the given weights, the likeliest first."""
        for stage in self._stages:
            yield from stage[1:]
        for share in _SHARES:
            part_way = replace(self.finalists[0], share=share)
            self.load(part_way)
            score = self._score()
            if score < self.given.score:
                yield replace(part_way, score=score)

    def share_of_loss(self, candidate: Candidate) -> float:
        """Its score over that of the given weights."""
        return candidate.score / self.given.score

    @torch.no_grad()
    def load(self, candidate: Candidate) -> None:
        triples = zip(self._weights, self.given.weights, candidate.weights, strict=True)
        for tensor, given, new in triples:
            tensor.copy_(new if candidate.share == 1 else given + candidate.share * (new - given))
            tensor.grad = None

    def _consider(self) -> None:
        score, stage = self._score(), self._stages[-1]
        if score < self.given.score:
            stage.append(Candidate(self.steps, score, self._copied()))
            stage.sort(key=lambda each: each.score)
            del stage[_KEPT:]

    def _copied(self) -> list[Tensor]:
        return [each.detach().to("cpu", copy=True) for each in self._weights]


@dataclass(frozen=True)
class Trained:
    """A run of training that is over, whose weights are still to be chosen."""

    shortlist: Shortlist
    with_weights: Callable[[Candidate], Tuned]
