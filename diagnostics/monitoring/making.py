"""From a model on a problem to its monitor."""

import math
from collections.abc import Generator
from dataclasses import replace

import numpy as np

from ...errors import RequestError
from ...models.external.model import in_this_process
from ...problems.making_truth import eta_for
from ...problems.references.reference import Reference
from ...problems.surrogate import Surrogate
from ..symmetries.forms import as_the_model_has_it
from ..symmetries.pairs import Pairs
from ..symmetries.sampling import argument_spaces, pairs_of
from ..symmetries.search import find_symmetries
from ..symmetries.transforms import Transform
from .arguments import Arguments
from .bounds import Calibration
from .calibrating import Calibrator
from .monitor import Monitor
from .record import Record
from .runner import Context, Fingerprint, Runner

_LEAST_RUNS, _ENOUGH_RUNS = 4, 16
_STEPS_OF_A_SOLVER = 50
_PAIRS = 16


def calibrate(
    surrogate: Surrogate, steps: int | None, *, symmetries: bool
) -> Generator[float, None, Monitor]:
    """Yields the share that is done."""
    problem, model = surrogate.problem, surrogate.model
    followed, steps = _runs_to_follow(surrogate, steps) if problem.is_stepper else (surrogate, 1)
    if len(followed.problem.cases) < _LEAST_RUNS:
        noun = "runs or starts along them" if problem.is_stepper else "cases"
        raise RequestError(
            f"a bound needs at least {_LEAST_RUNS} {noun}, and there are "
            f"{len(followed.problem.cases)}; give more, and {_ENOUGH_RUNS} if you can"
        )
    output_space = None if problem.is_stepper else as_the_model_has_it(problem.codomain, model)
    arguments = Arguments(argument_spaces(surrogate), output_space, surrogate.framing, {})
    eta = eta_for(model, problem.definition, problem.definition.eta)
    context = Context(surrogate.prompt, surrogate.options.model_dump(), eta)
    runner = Runner(model, arguments, context)
    pairs = pairs_of(surrogate, _PAIRS)
    runner.outputs(pairs.head(1).arguments)  # this call finds its device, and whether it is random
    # A random model's runs differ by their noise, whatever its symmetries.
    compares = symmetries and problem.is_stepper and not runner.operator.is_random
    transforms = _transforms_to_compare(pairs) if compares else []
    calibration = yield from Calibrator(followed, runner, steps, transforms).calibration()
    fingerprint = Fingerprint.of(runner, pairs.head(1), calibration.yardsticks)
    defaults = {name: pairs.arguments[name][0] for name in _constant(calibration, arguments)}
    arguments = replace(arguments, defaults=defaults)
    record = Record(model.metadata.name, arguments, context, calibration, transforms, fingerprint)
    return Monitor(record, replace(runner, model=in_this_process(model)))


def _runs_to_follow(surrogate: Surrogate, steps: int | None) -> tuple[Surrogate, int]:
    """Data with few runs also gives starts along them, as far as its length leaves room."""
    problem, reads = surrogate.problem, surrogate.framing.reads
    recorded = problem.definition.recorded_steps(reads)
    if recorded is None:
        usual = _STEPS_OF_A_SOLVER
        if isinstance(problem.truth, Reference):
            usual = problem.truth.contents.frames - reads + 1
        return surrogate.on(problem.from_the_start()), steps or usual
    runs = problem.definition.run_count
    steps = steps or max(recorded // math.ceil(_LEAST_RUNS / runs), 1)
    if steps > recorded:
        raise RequestError(f"the runs allow {recorded:,} steps, and not {steps:,}")
    firsts = np.linspace(0, recorded - steps, math.ceil(_ENOUGH_RUNS / runs)).astype(int)
    return surrogate.on(problem.from_the_start(np.unique(firsts))), steps


def _transforms_to_compare(pairs: Pairs) -> list[Transform]:
    """A shift and one other at most, each the one that the model is farthest from having."""
    found = find_symmetries(pairs)
    kinds = filter(None, [found.shifts, found.reflections])
    return [max(trials, key=lambda trial: trial.defect).transform for trials in kinds]


def _constant(calibration: Calibration, arguments: Arguments) -> list[str]:
    """The further inputs that have one value throughout the data."""
    names = [name for name, each in calibration.ranges.items() if (each.least == each.most).all()]
    names += [name for name, each in calibration.envelopes.items() if not each.largest.any()]
    return [name for name in names if name != arguments.first]
