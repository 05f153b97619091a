"""A formula as it was typed: its other spellings, and its mistakes with their places."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from ..errors import StateError

# Python's own ^ binds more loosely than +, so it is replaced before parsing.
_SPELLINGS = {"^": "**", "π": "pi", "−": "-", "×": "*", "·": "*", "²": "**2", "³": "**3"}
_SPELLINGS |= {"≤": "<=", "≥": ">="}
# A name and an equals sign in front, a library's prefix, and the dot of MATLAB's .* ./ and .^
_PASTED = re.compile(
    r"^\s*\w+\s*(\([xyzt0,\s]+\))?\s*=(?!=)|\b(np|numpy|jnp|math|torch)\.(?=[a-z])|\.(?=[*/^])"
)
_TOKEN = re.compile(
    r"(?P<number>(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)|(?P<name>[^\W\d]\w*)"
    r"|(?P<operator>\*\*|[<>]=?|[-+*/%&|,])|(?P<bracket>[()])|(?P<other>\S)"
)
_QUOTED_CHARACTERS = 12


@dataclass(frozen=True)
class FormulaText:
    typed: str
    # In Python's spelling, and for each of its characters the index of the typed one.
    source: str
    origins: list[int]

    @classmethod
    def of(cls, typed: str) -> Self:
        ignored = {index for found in _PASTED.finditer(typed) for index in range(*found.span())}
        kept = [
            (spelled, index)
            for index, character in enumerate(typed)
            if index not in ignored
            for spelled in (" " if character.isspace() else _SPELLINGS.get(character, character))
        ]
        source = "".join(spelled for spelled, _ in kept).lstrip()
        return cls(typed, source, [index for _, index in kept[len(kept) - len(source) :]])

    def mistake(self, offset: int, what: str) -> StateError:
        """An error that points to the typed character behind this offset into `source`."""
        index = self.origins[min(offset, len(self.origins) - 1)]
        before = self.typed[:index].strip()
        if len(before) > _QUOTED_CHARACTERS:
            before = "…" + before[-_QUOTED_CHARACTERS:]
        after = f", after {before!r}" if before else ""
        return StateError(f"at character {index + 1} of the formula{after}: {what}")

    def check(self, values: Collection[str], functions: Collection[str], allowed: str) -> None:
        """Refuse the first token that cannot stand where it does."""
        tokens = list(_TOKEN.finditer(self.source))
        next_texts = [token[0] for token in tokens[1:]] + [""]
        opened: list[int] = []
        previous = ""
        follows_value = False
        for token, following in zip(tokens, next_texts, strict=True):
            text, kind = token[0], token.lastgroup
            what = ""
            if kind == "other" or (kind == "name" and text not in (*values, *functions)):
                what = _unknown(text, values, functions, allowed)
            elif follows_value and (kind in ("number", "name") or text == "("):
                what = f"a * is missing; write products out, as in {previous}*{text}"
                if text == "(":
                    what += "…)"
            elif text in functions and following == "**":
                what = f"a power comes after the function's bracket, as in {text}(x)^2"
            elif text in functions and following != "(":
                what = f"{text} needs brackets, as in {text}(x)"
            elif text == ")" and not opened:
                what = "this ) closes no bracket"
            elif not follows_value and (text == ")" or kind == "operator") and text not in "+-":
                what = f"a number or a name is missing before {self._as_typed(token)}"
            elif kind == "operator" and not following:
                what = f"a number or a name is missing after {self._as_typed(token)}"
            if what:
                raise self.mistake(token.start(), what)
            if kind == "bracket":
                opened = [*opened, token.start()] if text == "(" else opened[:-1]
            previous = text
            follows_value = kind == "number" or text in (*values, ")")
        if opened:
            raise self.mistake(opened[-1], "this ( is never closed")

    def _as_typed(self, token: re.Match[str]) -> str:
        return self.typed[self.origins[token.start()] : self.origins[token.end() - 1] + 1]


def _unknown(text: str, values: Collection[str], functions: Collection[str], allowed: str) -> str:
    if text in ("y", "z"):
        axes = [name for name in "xyz" if name in values]
        return f"{text} is no coordinate here, since the state has only {' and '.join(axes)}"
    for first in (*values, *functions):
        if text.startswith(first) and (second := text.removeprefix(first)) in values:
            meant = f"{first}*{second}" if first in values else f"{first}({second})"
            return f"{text!r} is not allowed; write {meant}"
    if text.lower() in (*values, *functions):
        return f"{text!r} is not allowed; write {text.lower()}"
    return f"{text[:40]!r} is not allowed; {allowed}"
