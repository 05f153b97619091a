"""What each setting is called on the screen."""

import re

LABELS = {
    "equation": "Equation",
    "model": "Model",
    "other": "Second model",
    "base": "Base state",
    "states": "Test set",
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
    "frame": "Frame",
    "study": "Study",
}
# A name counts where it heads a message, stands in backticks, or is no ordinary word.
_NAME = re.compile(r"^(\w+)(?=:| (?:must|is|can)\b)|`(\w+)`|\b(corruption_kind|contexts)\b")


def in_screen_words(message: str, parameter: str | None) -> str:
    """An error of the API, with the controls' labels in place of the fields' names."""
    labels = LABELS | dict.fromkeys(["eta", parameter or "eta"], f"Exact {parameter or 'η'}")

    def label(found: re.Match[str]) -> str:
        name = found[1] or found[2] or found[3]
        return f"“{labels[name]}”" if name in labels else found[0]

    return _NAME.sub(label, message)
