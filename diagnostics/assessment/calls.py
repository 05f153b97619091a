"""The line of Python that a card suggests as the next step."""

from ...problems.surrogate import Surrogate


def call_of(function: str, surrogate: Surrogate, states: str) -> str:
    """A call of this cure with the card's own arguments. `states` names the user's array."""
    given, model = surrogate.problem.definition, surrogate.model.metadata
    if model.source != "code" and given.has_solver:
        return f'ts.{function}("{model.name}")'
    is_our_solver = given.has_solver and not given.truth
    arguments = ["model"]
    if is_our_solver:
        arguments.append(f'"{given.equation}"')
    if given.truth:
        arguments.append("truth=solver")
    if given.data is not None and function == "stabilize":
        arguments.append("data=runs")
    elif given.horizon:
        arguments.append(f"states={states}")
    if given.inputs is not None or not given.horizon:
        arguments.append("inputs=inputs")
    if given.space is not None:
        arguments.append("space=space")
    if given.channels and not model.channels:
        arguments.append(f"channels={given.channels}")
    if is_our_solver:
        arguments += [f"horizon={given.horizon:g}", f"length={given.length}"]
    if given.eta is not None and given.has_solver:
        arguments.append(f"eta={given.eta}")
    return f"ts.{function}({', '.join(arguments)})"
