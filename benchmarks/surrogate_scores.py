"""The cards and the cures beside the outcomes, for each half of the zoo."""

import math

import numpy as np

PREDICTORS = ("compounded_error", "map_error", "prediction_error", "tangent_error")
CURED_STEPS = 400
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


def harm(part):
    return round((part.cured_error_20 / part.error_20)[is_sound(part)].max(), 2)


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
    yield (
        f"Blow-ups within 100 steps that `stabilize` ends for {CURED_STEPS}",
        lambda p: share(~blows_up(p, CURED_STEPS, "cured_"), blows_up(p, 100)),
        "4 in 5",
        lambda p: (~blows_up(p, CURED_STEPS, "cured_"))[blows_up(p, 100)].mean() >= 0.8,
    )
    yield "Its worst rise of a sound model's error", harm, "under 1.3", lambda p: harm(p) < 1.3
    yield "Sound models that it changes", lambda p: share(p.changed, is_sound(p))
    ways = {"plain": "", "sharp cut": "sharp_", "no ceiling": "no_ceiling_", "stabilized": "cured_"}
    for way, prefix in ways.items():
        for within in (100, CURED_STEPS):
            yield (
                f"Blow up within {within:,} steps, {way}",
                lambda p, w=within, x=prefix: share(blows_up(p, w, x), p.seed >= 0),
            )
        yield (
            f"Mean valid steps of those that blew up, {way}",
            lambda p, x=prefix: round(p[f"{x}valid_steps"][blows_up(p, CURED_STEPS)].mean(), 1),
        )
    yield (
        "Of those, stabilized runs that end under 1.5 times the largest true state",
        lambda p: share(p.cured_last_size < 1.5, blows_up(p, CURED_STEPS)),
    )
    for way, prefix in (("plain", ""), ("stabilized", "cured_")):
        yield (
            f"Gradients over 50% off, {way}",
            lambda p, x=prefix: share(p[f"{x}gradient_error"] > WRONG_GRADIENT, p.seed >= 0),
        )


def scores(table):
    """Each figure is given for the design half, the held-out half, and the 2-D models of both."""
    table = table.copy()
    for name in ("blew_up_at", "valid_steps", "error_20", "gradient_error", "last_size"):
        # Where nothing was changed, the outcome is that of the model before.
        for new, old in (("cured_", ""), ("no_ceiling_", "cured_"), ("sharp_", "")):
            table[new + name] = table.get(new + name, table[old + name] * np.nan)
            table[new + name] = table[new + name].fillna(table[old + name])
    halves = [table[table.half == half] for half in ("design", "held out")]
    planes = table[table.flow.isin(["burgers_2d", "kolmogorov"])]
    for what, of, *target in lines():
        design, held_out, plane = map(of, (*halves, planes))
        measured = f"{design} (design), {held_out} (held out), {plane} (2-D)"
        met = all(map(target[1], halves)) if target else None
        yield what, measured, target[0] if target else "", met
