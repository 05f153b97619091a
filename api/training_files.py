"""The names under which a training run's results are saved."""

import re
from itertools import count
from pathlib import Path

from ..formats.tscope import SUFFIX


def result_path(folder: Path, name: str, epoch: int) -> Path:
    return folder / f"{_stem(name)}-epoch-{epoch:04d}{SUFFIX}"


def name_of_run(folder: Path, name: str, first_epoch: int, *, is_chosen: bool) -> str:
    """A run that starts past the beginning of the last one of its name resumes that one.

    Any other is new, and gets a number after the name, so that it overwrites nothing. Unrelated
    runs share a name that nobody chose, so one of those resumes only from the other's end.
    """
    latest, its_epochs = name, []
    for number in count(1):
        own = name if number == 1 else f"{name}-{number}"
        if not (epochs := _saved_epochs(folder, own)):
            break
        latest, its_epochs = own, epochs
    if not its_epochs or first_epoch <= min(its_epochs):
        return own
    return latest if is_chosen or first_epoch >= max(its_epochs) else own


def _saved_epochs(folder: Path, name: str) -> list[int]:
    pattern = re.compile(rf"{re.escape(_stem(name))}-epoch-(\d+){re.escape(SUFFIX)}")
    found = (pattern.fullmatch(path.name) for path in folder.glob(f"*{SUFFIX}"))
    return [int(each[1]) for each in found if each]


def _stem(name: str) -> str:
    """A name such as `fno/lr=0.1` stays whole in the labels, and cannot leave the folder."""
    return re.sub(r"[^\w.=+-]", "_", name).lstrip(".")
