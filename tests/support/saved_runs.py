"""Folders of saved results, as training leaves them."""

import zipfile
from functools import cache
from pathlib import Path

import tangentscope as ts

SAVED = Path(__file__).parents[1] / "fixtures" / "saved-v1"
ODD_NAME = r"=1+1 <img src=x onerror=alert(1)> 5% & $$\input{x}$$ η_2"


@cache
def _card():
    return ts.load(SAVED / "card.tscope")


def save_epoch(folder, name, epoch, error, grade="poor", file=None, **changes):
    """The stored card, with this gradient error and grade."""
    card = _card()
    uses = card.uses | {"gradients": card.uses["gradients"].model_copy(update={"grade": grade})}
    scores = card.scores.model_copy(update={"gradient_error": error})
    card = card.model_copy(update={"uses": uses, "scores": scores} | changes)
    labels = {"name": name, "epoch": epoch, "step": 100 * epoch}
    return card.save(folder / f"{file or name}-epoch-{epoch:04}.tscope", labels=labels)


def rewritten(source, path, member, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == member else old.read(name))


def save_bad_files(folder):
    """Returns what is said of each."""
    card, header = SAVED / "card.tscope", "tangentscope.json"
    (folder / "cut.tscope").write_bytes(card.read_bytes()[:900])
    (folder / "foreign.tscope").write_text("x,u\n0,1\n")
    rewritten(card, folder / "large.tscope", header, lambda text: text + b" " * 2**21)
    rewritten(card, folder / "newer.tscope", header, lambda text: text.replace(b": 1,", b": 9,", 1))
    return {
        "cut.tscope": "cut.tscope is cut short",
        "foreign.tscope": "foreign.tscope is not a result",
        "large.tscope": "large.tscope is too large",
        "newer.tscope": "newer.tscope has format version 9",
    }
