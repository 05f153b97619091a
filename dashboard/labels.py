"""What each setting is called on the screen."""

import re
from collections.abc import Mapping
from typing import Any

LABELS = {
    "equation": "Equation",
    "model": "Model",
    "other": "Second model",
    "base": "Base state",
    "states": "Test set",
    "shown": "State shown, from 0",
    "varied": "Input shown",
    "channel": "Channel",
    "basis": "Basis",
    "horizon": "Time of one step",
    "length": "Domain length",
    "corruption": "Corruption level",
    "corruption_kind": "Corruption kind",
    "demos": "Demos",
    "modes": "Modes in the map",
    "seed": "Prompt seed",
    "contexts": "Prompts",
    "prompts": "Prompts at each point",
    "bandwidth": "Modes in the demos",
    "magnify": "Error on its own scale",
    "linear": "Linear colours",
    "log_gains": "Logarithmic gains",
    "shown_demos": "Demos shown to the encoder",
    "probe": "Perturbation",
    "steps": "Steps",
    "free_steps": "Free steps",
    "runs": "Compare with",
    "frame": "Frame",
    "study": "Study",
    "values": "Values to sweep",
    "find": "Find",
    "latest": "Only the last epoch of each run",
}
# The options of reading a file. Two of them share their names with other settings.
FILE_LABELS = {
    "variable": "Variable",
    "layout": "Order of the axes",
    "sample": "Sample, from 0",
    "frame": "Frame, from 0",
    "dimensions": "Axes in space",
    "channels": "Channels",
    "endpoint": "The last point repeats the first",
    "regrid": "Resample to even points",
    "stack": "Use every sample, as a test set",
}
# What the API calls a route or a function, and the page has a place for.
_PLACES = {
    "/states": "the tab “Your state”",
    "/models": "the menu “Model”",
    "`adjoint`": "the adjoint in “Rollout”",
    "`lyapunov`": "the Lyapunov spectra in “Rollout”",
    "`assess`": "the tab “Assess”",
    "`rollout`": "the tab “Rollout”",
    "`repair`": "`tangentscope repair`",
    "solver as `truth`": "solver",
    "`truth`": "solver",
    " to true": " to yes",
    " to false": " to no",
}
_PLACE = re.compile("|".join(rf"{re.escape(name)}(?![\w/])" for name in _PLACES))
# A name counts where it heads a message, stands in backticks, is to be set or left out, or is no
# ordinary word.
_NAME = re.compile(
    r"^(\w+)(?=:| (?:must|is|can)\b| = )|`(\w+)`|(?<=\bset )(\w+)(?= to\b)"
    r"|(?<=\bleave )(\w+)(?= out\b)|\b(corruption_kind|contexts|(?:horizon|length)(?==))\b"
)


def fields_named(message: str) -> set[str]:
    return {found[found.lastindex or 0] for found in _NAME.finditer(message)}


def in_screen_words(message: str, labels: Mapping[str, str]) -> str:
    """A text of the API, with the controls' labels in place of the fields' names."""

    def label(found: re.Match[str]) -> str:
        name = found[found.lastindex or 0]
        return f"“{labels[name].partition(', ')[0]}”" if name in labels else found[0]

    return _NAME.sub(label, _PLACE.sub(lambda found: _PLACES[found[0]], message))


def as_text(value: Any) -> str:
    """A setting as a person would type it."""
    if isinstance(value, list | tuple):
        return ", ".join(map(as_text, value))
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def as_cell(value: Any) -> str:
    """A count stays whole, and any other number has three digits. A long text is cut."""
    if value is None or isinstance(value, str):
        return "–" if value is None else value[:200] + "…" * (len(value) > 200)
    is_count = value == round(value) and abs(value) < 1e12
    return str(round(value)) if is_count else f"{value:#.3g}".rstrip(".")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
