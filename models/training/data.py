"""A pool of solved pairs, and the batches drawn from it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from ...core.arrays import Array, Eta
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
    """Every batch follows from the seed and its step, so a resumed run sees the same data."""

    def __init__(self, task: TrainedTask, recipe: Recipe, on_solved: Callable[[int], None]) -> None:
        self.task, self.recipe = task, recipe
        self.equation = get_equation(task.equation)
        self.pairs = np.empty(
            (recipe.operators, recipe.pairs, 2, *task.grid.shape), dtype=np.float32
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
        lying = rng.random((recipe.batch, 1)) < recipe.corruption
        operators = np.where(lying & (np.arange(functions) < recipe.demos), other, own)
        chosen = rng.random((recipe.batch, recipe.pairs)).argsort()[:, :functions]
        pairs = self.pairs[operators, chosen]
        if recipe.augment:
            pairs = self._augment(pairs, rng)
        shape = (recipe.batch, recipe.queries)
        fewer = rng.integers(1, max(recipe.demos, 2), shape)
        seen = np.where(rng.random(shape) < recipe.short_prompts, fewer, recipe.demos)
        demos, queries = np.split(pairs, [recipe.demos], axis=1)
        parts = (demos[:, :, 0], demos[:, :, 1], queries[:, :, 0], queries[:, :, 1], seen)
        return Batch(*(torch.from_numpy(np.ascontiguousarray(part)) for part in parts))

    def _solve(self, index: int) -> None:
        task, equation = self.task, self.equation
        rng = np.random.default_rng([self.recipe.seed, _POOL, index])
        eta = self._draw_eta(rng)
        states = equation.draw_states(rng, self.recipe.pairs, task.grid, eta, task.bandwidth)
        solve = Equation.operator(equation, task.grid, eta, task.horizon, _ACCURACY)
        self.pairs[index] = np.stack([states, solve(states)], axis=1)

    def _draw_eta(self, rng: np.random.Generator) -> Eta:
        parameter, (low, high) = self.equation.parameter, self.task.trained_range
        shape = np.shape(parameter.default)
        if self.recipe.eta_draw == "uniform":
            eta = rng.uniform(low, high, shape)
        else:  # a model is worst at the ends of its range, where it has neighbours on one side
            eta = parameter.between(low, high, rng.beta(0.7, 0.7, shape))
        return as_eta(np.asarray(eta))

    def _augment(self, pairs: Array, rng: np.random.Generator) -> Array:
        """Each pair is read at points that are shifted and mirrored at random."""
        shape, each = self.task.grid.shape, (*pairs.shape[:2], 1, 1)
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
