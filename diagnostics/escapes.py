"""Texts and numbers for spreadsheets and for LaTeX, in which a name must stay a name."""

import math
import re
import unicodedata
from typing import Any

_SPECIALS = {special: f"\\{special}" for special in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    # At the start of a row, these would belong to the line break before it.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}
_GREEK = {
    unicodedata.lookup(f"GREEK {case} LETTER {name.replace('lambda', 'lamda')}"): spelled(name)
    for case, spelled, names in (
        (
            "SMALL",
            str.lower,
            "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma "
            "tau upsilon phi chi psi omega",
        ),
        ("CAPITAL", str.title, "gamma delta theta lambda xi pi sigma upsilon phi psi omega"),
    )
    for name in names.split()
}
# pdfLaTeX stops at these characters unless they are set as mathematics.
_MATHEMATICS = {letter: f"\\{name}" for letter, name in _GREEK.items()} | {
    "−": "-",
    "∂": r"\partial",
    "√": r"\surd",
    "ᵀ": "^T",
    "‖": r"\|",
    "≤": r"\leq",
    "≥": r"\geq",
    "≈": r"\approx",
}
_ESCAPES = str.maketrans(_SPECIALS | {sign: f"${code}$" for sign, code in _MATHEMATICS.items()})

# Two dashes, for one, would be set as a single long one.
_LIGATURE = re.compile(r"(?<=-)(?=-)|(?<=[!?`])(?=`)|(?<=')(?=')")


def spreadsheet_text(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula. A lone CR would end the row."""
    if not isinstance(cell, str):
        return cell
    text = re.sub(r"\r\n?", "\n", cell)
    return f"'{text}" if text.lstrip()[:1] in tuple("=+-@") else text


def latex_text(text: str) -> str:
    """One line that prints as `text`, and runs no command."""
    line = "".join(each if each.isprintable() else " " for each in text)
    return _LIGATURE.sub("{}", line.translate(_ESCAPES))


def latex_number(value: float) -> str:
    """A count stays whole, and any other number has three digits."""
    if not math.isfinite(value):
        return "--" if math.isnan(value) else r"$\infty$" if value > 0 else r"$-\infty$"
    if value == round(value) and abs(value) < 1e9:
        return f"${round(value)}$"
    digits, _, power = f"{value:#.3g}".partition("e")
    return f"${digits.rstrip('.')}$" if not power else rf"${digits} \times 10^{{{int(power)}}}$"
