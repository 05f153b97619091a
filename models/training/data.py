"""A pool of solved pairs, and the batches drawn from it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from ...core.arrays import Array, Eta, States, norms
from ...core.basis import Basis
from ...core.operator import Operator
from ...solvers.equation import Equation
from ...solvers.registry import get_equation
from ..networks.network import Batch
from ..prompts import as_eta
from ..task import TrainedTask
from .recipe import Recipe

# An upper bound that is checked on a coarser run; the pairs themselves are well inside it.
_ACCURACY = 3e-4
_POOL, _BATCHES = range(2)


class Pool:
    """Solved pairs. A batch follows from the seed and its step, so a resumed run sees the same."""

    def __init__(self, task: TrainedTask, recipe: Recipe, on_solved: Callable[[int], None]) -> None:
        self.task = task
        self.recipe = recipe
        self.equation = get_equation(task.equation)
        # A state and its output; for tangents, a white and a smooth direction with their responses.
        slots = 6 if recipe.tangent_weight else 2
        self.pairs = np.empty(
            (recipe.operators, recipe.pairs, slots, *task.grid.shape), dtype=np.float32
        )
        with ThreadPoolExecutor(min(torch.get_num_threads(), 4)) as threads:
            try:
                for solved, _ in enumerate(threads.map(self._solve, range(recipe.operators)), 1):
                    on_solved(solved)
            finally:
                threads.shutdown(cancel_futures=True)

    def batch(self, step: int) -> Batch:
        recipe = self.recipe
        rng = np.random.default_rng([recipe.seed, _BATCHES, step])
        functions = recipe.demos + recipe.queries
        own, other = rng.integers(recipe.operators, size=(2, recipe.batch, 1))
        corrupted = rng.random((recipe.batch, 1)) < recipe.corruption
        operators = np.where(corrupted & (np.arange(functions) < recipe.demos), other, own)
        order = rng.random((recipe.batch, recipe.pairs))
        # Demos are never varied pairs, so enough of the usual ones are moved to the front.
        usual = order[:, : recipe.pairs - recipe.varied_pairs]
        usual[usual.argsort().argsort() < recipe.demos] -= 1
        chosen = order.argsort()[:, :functions]
        pairs = self.pairs[operators, chosen]
        if recipe.augment:
            pairs = self._augment(pairs, rng)
        shape = (recipe.batch, recipe.queries)
        fewer = rng.integers(1, max(recipe.demos, 2), shape)
        seen = np.where(rng.random(shape) < recipe.short_prompts, fewer, recipe.demos)
        demos, queries = np.split(pairs, [recipe.demos], axis=1)
        parts = [demos[:, :, 0], demos[:, :, 1], queries[:, :, 0], queries[:, :, 1], seen]
        if recipe.tangent_weight:
            is_white = rng.random(shape + (1,) * (queries.ndim - 2)) < recipe.white_share
            tangents = np.where(is_white, queries[:, :, 2:4], queries[:, :, 4:])
            parts += [tangents[:, :, 0], tangents[:, :, 1]]
        return Batch(*(torch.from_numpy(np.ascontiguousarray(part)) for part in parts))

    def _solve(self, index: int) -> None:
        task, equation = self.task, self.equation
        rng = np.random.default_rng([self.recipe.seed, _POOL, index])
        eta = self._draw_eta(rng)
        states = equation.draw_states(rng, self.recipe.pairs, task.grid, eta, task.bandwidth)
        solve = Equation.operator(equation, task.grid, eta, task.horizon, _ACCURACY)
        if varied := self.recipe.varied_pairs:
            states[-varied:] = _varied(states[-varied:], solve, rng)
        if not self.recipe.tangent_weight:
            self.pairs[index] = np.stack([states, solve(states)], axis=1)
            return
        basis = Basis.on(task.grid)
        white, smooth = rng.standard_normal((2, len(states), len(basis)))
        drawn = [basis.states(part) for part in (white, smooth * (basis.shells <= task.bandwidth))]
        directions = np.stack([(d.T / norms(d)).T for d in drawn], axis=1) * np.sqrt(task.grid.size)
        outputs, responses = solve.push_forward(states, directions)
        self.pairs[index, :, 0::2] = np.concatenate([states[:, None], directions], axis=1)
        self.pairs[index, :, 1::2] = np.concatenate([outputs[:, None], responses], axis=1)

    def _draw_eta(self, rng: np.random.Generator) -> Eta:
        parameter = self.equation.parameter
        low, high = self.task.trained_range
        shape = np.shape(parameter.default)
        if self.recipe.eta_draw == "uniform":
            eta = rng.uniform(low, high, shape)
        else:  # a model is worst at the ends of its range, where it has neighbours on one side
            eta = parameter.between(low, high, rng.beta(0.7, 0.7, shape))
        return as_eta(np.asarray(eta))

    def _augment(self, pairs: Array, rng: np.random.Generator) -> Array:
        """The pairs, each shifted and mirrored at random as the equation's symmetries allow."""
        shape = self.task.grid.shape
        each = (*pairs.shape[:2], 1, 1)
        points = list(np.indices(shape).reshape(len(shape), 1, 1, 1, -1))
        if self.equation.shift_invariant:
            points = [at + rng.integers(n, size=each) for at, n in zip(points, shape, strict=True)]
        values = pairs.reshape(*pairs.shape[:3], -1)
        for symmetry in self.equation.symmetries:
            applied = rng.random(each) < 0.5
            values = np.where(applied, symmetry.sign * values, values)
            points[0] = np.where(applied & symmetry.reflect, -points[0], points[0])
            if symmetry.swap:
                points = [np.where(applied, *two) for two in zip(points[::-1], points, strict=True)]
        index = np.ravel_multi_index(points, shape, mode="wrap")
        return np.take_along_axis(values, index, axis=-1).reshape(pairs.shape)


def _varied(states: States, solve: Operator, rng: np.random.Generator) -> States:
    """What a long run meets and the equation's own draws do not: evolved, small, with a mean."""
    size = states.std()
    kind = np.arange(len(states)) % 3
    for _ in range(rng.integers(1, 4)):
        states[kind == 0] = solve(states[kind == 0])
    factor = np.where(kind == 1, 10 ** rng.uniform(-2, 0, len(states)), 1)
    mean = np.where(kind == 2, rng.normal(0, size / 6, len(states)), 0)
    return np.asarray((states.T * factor + mean).T)
