"""What each setting is called on the screen."""

import re
from collections.abc import Mapping
from typing import Any

from ..plots.measures import measure_of, written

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
    "at": "Frame",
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
CHECK_LABELS = {
    "kind": "The file holds",
    "variable": "Variable",
    "layout": "Order of the axes",
    "dimensions": "Axes in space",
    "every": "Keep one frame in",
    "cases": "How many to use",
    "inputs": "Inputs",
    "outputs": "Outputs",
    "output_layout": "Axes of the outputs",
    "prediction_variable": "Variable of the predictions",
    "prediction_layout": "Axes of the predictions",
    "history": "Frames it reads",
    "steps": "Forecast steps",
    "free_steps": "Free steps",
    "bounds": "Bounds of the values",
    "noise": "Noise in the data",
    "stationary": "The runs have settled",
}
# What the API calls a route or a function, and the page has a place for.
_PLACES = {
    "/states": "“Your state”",
    "/models": "the menu “Model”",
    "`adjoint`": "the adjoint in “Rollout”",
    "`lyapunov`": "the Lyapunov spectra in “Rollout”",
    "`assess`": "“Assess”",
    "`rollout`": "“Rollout”",
    "`repair`": "`tangentscope repair`",
    "solver as `truth`": "solver",
    "`truth`": "solver",
    " to true": " to yes",
    " to false": " to no",
}
# Keywords that a card mentions, each with its field and its words where that has a control.
_CARD_KEYWORDS = {
    "give stationary=False": ("stationary", "set stationary to no"),
    "`noise=`": ("noise", "`noise`"),
    "`bounds`": ("bounds", "`bounds`"),
}
# pydantic's complaints, in plain words.
_COMPLAINTS = {
    r": Input should be greater than or equal to": " must be at least",
    r": Input should be less than or equal to": " must be at most",
    r": Input should be greater than": " must be over",
    r": Input should be less than": " must be under",
    r": Input should be a valid integer(, [^,]*?(integer|part))?": " must be a whole number",
    r": Input should be a valid number(, [^,]*?number)?": " must be a number",
    r": Input should be a valid boolean(, [^,]*?input)?": " must be true or false",
    r": Input should be": " must be",
    r": String should match pattern '.*?'(?=, got)": " is not in the form that the page writes",
    r": \w+ should have at (most|least) (\d+) items?[^,]*, not \d+": r" takes at \1 \2 numbers",
    r" \(a list of them for a vector\)": "",
}
# A message that begins otherwise may begin with the name of a file or a model, or with a formula.
_PLAIN_START = re.compile(
    r"^(an?|at|choose|each|every|expected|give|no|only|the|these|this|unknown|uploads|write) "
    r"(?!is |was )"
)
_PLACE = re.compile("|".join(rf"{re.escape(name)}(?![\w/])" for name in _PLACES))
# A name counts where it heads a message, stands in backticks, is to be set or left out, or is no
# ordinary word.
_NAME = re.compile(
    r"^(\w+)(?=:| (?:must|is|can)\b| = )|`(\w+)`|(?<=\bset )(\w+)(?= to\b)"
    r"|(?<=\bleave )(\w+)(?= out\b)|\b(corruption_kind|contexts|(?:horizon|length)(?==))\b"
)


def label_of(name: str) -> str:
    """The label of a field of the selection. Those of a check have a prefix."""
    prefix, _, own = name.rpartition(".")
    return CHECK_LABELS[own] if prefix else LABELS[name]


def fields_named(message: str) -> set[str]:
    return {found[found.lastindex or 0] for found in _NAME.finditer(message)}


def in_screen_words(message: str, labels: Mapping[str, str]) -> str:
    """A text of the API, with the controls' labels in place of the fields' names."""

    def label(found: re.Match[str]) -> str:
        name = found[found.lastindex or 0]
        return f"“{labels[name].partition(', ')[0]}”" if name in labels else found[0]

    for keyword, (name, on_the_page) in _CARD_KEYWORDS.items():
        message = message.replace(
            keyword, on_the_page if name in labels else f"{keyword} in Python"
        )
    text = _NAME.sub(label, _PLACE.sub(lambda found: _PLACES[found[0]], message))
    for pattern, plain in _COMPLAINTS.items():
        text = re.sub(pattern, plain, text)
    return text


def as_sentence(message: str) -> str:
    """A message with a capital first letter, unless it begins with a name."""
    return _PLAIN_START.sub(lambda start: start[0].capitalize(), message)


def as_text(value: Any) -> str:
    """A setting as a person would type it."""
    if isinstance(value, list | tuple):
        return ", ".join(map(as_text, value))
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def as_cell(column: str, value: Any) -> str:
    """A cell of a table. A number is written as everywhere else, and a long text is cut."""
    if value is None:
        return "–"
    if isinstance(value, str):
        return value if len(value) <= 200 else f"{value[:200]}…"
    return written(column, value)


def title_of(column: str) -> str:
    """The heading of a column of saved results."""
    return "Saved (UTC)" if column == "saved" else measure_of(column).label


def as_size(size: int) -> str:
    """A number of bytes."""
    for unit, power in (("GiB", 30), ("MiB", 20)):
        if size >= 2**power:
            return f"{size / 2**power:,.1f}".removesuffix(".0") + f" {unit}"
    return f"{max(round(size / 2**10), 1)} KiB"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
