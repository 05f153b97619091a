"""The best weights that a run has met."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

_KEPT = 3
# Where all of those do harm, these shares of the way from the first weights to the best are tried.
_SHARES = (0.9, 0.6)


@dataclass(frozen=True, eq=False)
class Candidate:
    step: int
    score: float
    weights: Sequence[Tensor]
    share: float = 1.0

    @property
    def record(self) -> dict[str, float]:
        return {"kept_step": self.step} | ({"kept_share": self.share} if self.share < 1 else {})


class Shortlist:
    """`score` is of whatever `weights` hold at the time, and lower is better."""

    def __init__(self, weights: Sequence[Tensor], score: Callable[[], float]) -> None:
        self._weights, self._score = weights, score
        self.first = Candidate(0, score(), self._copied())
        self._better: list[Candidate] = []

    @property
    def best(self) -> Candidate:
        return self._better[0] if self._better else self.first

    def consider(self, step: int) -> None:
        if (score := self._score()) < self.first.score:
            self._better.append(Candidate(step, score, self._copied()))
            self._better = sorted(self._better, key=lambda each: each.score)[:_KEPT]

    def in_turn(self) -> Iterator[Candidate]:
        """Load each candidate that scores better than the first weights, the likeliest first."""
        for candidate in self._better:
            self.load(candidate)
            yield candidate
        for share in _SHARES if self._better else ():
            self.load(part_way := replace(self.best, share=share))
            if (score := self._score()) < self.first.score:
                yield replace(part_way, score=score)

    @torch.no_grad()
    def load(self, candidate: Candidate) -> None:
        for each, first, own in zip(
            self._weights, self.first.weights, candidate.weights, strict=True
        ):
            each.copy_(own if candidate.share == 1 else first + candidate.share * (own - first))
            each.grad = None

    def _copied(self) -> list[Tensor]:
        return [each.detach().to("cpu", copy=True) for each in self._weights]
