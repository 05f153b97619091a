"""The line of Python that a card suggests as the next step."""

import json
from collections.abc import Sequence

from ...problems.surrogate import Surrogate
from ..settings import CardSettings

# `stabilize` needs runs of this many steps.
FEWEST_STEPS = 5
# `repair` holds runs out, so it needs this many, or one of this many frames to cut up.
_FEWEST_RUNS, _LONG_RUN = 3, 300


def stabilize_line(surrogate: Surrogate, settings: CardSettings) -> str | None:
    """None where `stabilize` was used already, or would refuse these runs."""
    model, given = surrogate.model, surrogate.problem.definition
    # A prompt is not ours to wrap, and no correction reaches what grows in a hidden state.
    if model.is_stabilized or model.metadata.uses_prompt or model.metadata.hidden:
        return None
    recorded = given.recorded_steps(surrogate.framing.reads)
    if recorded is not None and (recorded < FEWEST_STEPS or given.run_count < 2):
        return None
    further = []
    if given.basis in ("sine", "cosine"):
        further.append(f'basis="{given.basis}"')
    if settings.bounds:
        further.append(f"bounds={settings.bounds}")
    if settings.quantities:
        further.append("quantities=quantities")
    return f"safer = {call_of('stabilize', surrogate, 'test_u', further)}"


def damping_line(surrogate: Surrogate) -> str | None:
    """The call of `repair` on data alone. None with a solver, or where it would refuse."""
    model, given = surrogate.model, surrogate.problem.definition
    if given.has_solver or not model.has_torch_weights or model.metadata.hidden:
        return None
    if given.run_count < _FEWEST_RUNS and given.runs_and_frames[1] < _LONG_RUN:
        return None
    further = [f'basis="{given.basis}"'] if given.basis in ("sine", "cosine") else []
    return f"better = {call_of('repair', surrogate, 'train_u', further)}"


def call_of(function: str, surrogate: Surrogate, states: str, further: Sequence[str] = ()) -> str:
    """A call of this cure with the card's own arguments. `states` names the user's array."""
    given, model = surrogate.problem.definition, surrogate.model.metadata
    if model.source != "code" and given.has_solver:
        return f"ts.{function}({', '.join([json.dumps(model.name), *further])})"
    is_our_solver = given.has_solver and not given.truth
    arguments = ["model"]
    if is_our_solver:
        arguments.append(f'"{given.equation}"')
    if given.truth:
        arguments.append("truth=solver")
    if given.data is not None:
        arguments.append("data=runs")
    elif given.horizon:
        arguments.append(f"states={states}")
    if given.inputs is not None or not given.horizon:
        arguments.append("inputs=inputs")
    if given.outputs is not None:
        arguments.append("outputs=outputs")
    if given.output_space is not None:
        arguments.append("output_space=output_space")
    if given.space is not None:
        arguments.append("space=space")
    if layout := surrogate.problem.given.arguments.get("layout"):
        arguments.append(f"layout={json.dumps(layout)}")
    form = surrogate.problem.cases.space.form
    if form.channels_last:
        arguments.append("channels_last=True")
    if given.as_dict:
        arguments.append("as_dict=True")
    if given.channels and not (model.channels or layout or form.fields):
        arguments.append(f"channels={given.channels}")
    if is_our_solver:
        arguments += [f"horizon={given.horizon:g}", f"length={given.length}"]
    if given.eta is not None and given.has_solver:
        arguments.append(f"eta={given.eta}")
    return f"ts.{function}({', '.join([*arguments, *further])})"
