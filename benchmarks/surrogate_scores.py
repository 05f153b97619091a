"""The cards beside the outcomes, for each half of the zoo."""

import math

PREDICTORS = ("compounded_error", "map_error", "prediction_error", "tangent_error")
SUSPECT_SHARE, WRONG_GRADIENT = 0.4, 0.5


def rank_correlation(predictor, outcome):
    """A number that could not be had, since the run broke down, counts as infinite."""

    def of(part):
        ranks = part[[predictor, outcome]].astype(float).fillna(math.inf).rank()
        return round(ranks[predictor].corr(ranks[outcome]), 2)

    return of


def share(chosen, among):
    return f"{(chosen & among).sum()} of {among.sum()}"


def blows_up(part, within, prefix=""):
    return part[f"{prefix}blew_up_at"].astype(float) <= within


def is_sound(part):
    return ~blows_up(part, 1000) & (part.error_20 < 0.3)


def missed(part):
    return blows_up(part, 400) & ~blows_up(part, 1000, "card_")


def false_alarms(part):
    return blows_up(part, 1000, "card_") & ~blows_up(part, 1000)


def prefixed(prefix, values):
    return {f"{prefix}_{name}": value for name, value in values.items()}


def lines():
    """What is measured, how, and any target with its test."""
    for name in ("valid_steps", "gradient_error"):
        of = rank_correlation(f"card_{name}", name)
        yield f"Rank correlation of the card's `{name}`", of, "0.9", lambda p, of=of: of(p) >= 0.9
    yield (
        "Blow-ups within 400 steps that the card misses",
        lambda p: share(missed(p), blows_up(p, 400)),
        "0",
        lambda p: not missed(p).any(),
    )
    yield (
        "Bounded models that the card says blow up",
        lambda p: share(false_alarms(p), ~blows_up(p, 1000)),
        "under 10%",
        lambda p: false_alarms(p).sum() < 0.1 * (~blows_up(p, 1000)).sum(),
    )
    for outcome in ("error_20", "gradient_error"):
        for name in PREDICTORS:
            what = f"Rank correlation of `{name}` with the true `{outcome}`"
            yield what, rank_correlation(f"card_{name}", outcome)
    yield (
        "Rank correlation of `unseen_share`",
        rank_correlation("card_unseen_share", "gradient_error"),
    )
    for kind, is_wrong in (("Wrong", True), ("Other", False)):
        yield (
            f"{kind} gradients that `unseen_share` suspects",
            lambda p, is_wrong=is_wrong: share(
                ~(p.card_unseen_share <= SUSPECT_SHARE),
                (p.gradient_error > WRONG_GRADIENT) == is_wrong,
            ),
        )


def by_half(table, lines):
    """Each figure is given for the design half, the held-out half, and the 2-D models of both."""
    halves = [table[table.half == half] for half in ("design", "held out")]
    planes = table[table.flow.isin(["burgers_2d", "kolmogorov"])]
    for what, of, *target in lines:
        design, held_out, plane = map(of, (*halves, planes))
        measured = f"{design} (design), {held_out} (held out), {plane} (2-D)"
        met = all(map(target[1], halves)) if target else None
        yield what, measured, target[0] if target else "", met
