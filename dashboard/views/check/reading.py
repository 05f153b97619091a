"""How the data was read, with the controls that correct it."""

from functools import partial
from typing import Any

from markupsafe import Markup

from ....plots.field_charts import with_axis_names
from ....plots.player_charts import state_chart
from ....rest.checks import CheckRequest, DataOptions, DataSummary
from ... import parts
from ...browser import Form
from ...client import ApiError
from ...fields import select, typed
from ...labels import CHECK_LABELS, as_sentence, in_screen_words
from ...live import PlotGrid
from ...selection import CHECK
from ...session import Session
from ...widgets import Control, button, html
from .sources import ABOUT_THE_DATA, Sources, choose

_KINDS = {"work it out": "", "runs in time": "runs", "steady pairs": "pairs"}
_YES_OR_NO = {"work it out": "", "yes": "True", "no": "False"}
_MOST_ANSWERS = 12
_WORDS = "An axis is one of sample, time, channel, x, y and z."


def questions(session: Session, error: ApiError) -> list[Control | Markup]:
    """A problem with a file, and a button for each answer that the reader offers."""
    option, choices = error.reply.get("option"), error.reply.get("choices") or []
    text = in_screen_words(str(error), CHECK_LABELS)
    if option not in CheckRequest.model_fields or not choices:
        return [parts.problem(text)]

    def answer(choice: str, _: Any) -> None:
        choose(session, **{str(option): choice})

    titles = {value: title for title, value in _KINDS.items()} if option == "kind" else {}
    return [
        parts.box("warning", as_sentence(text), "question"),
        *(button(titles.get(c, c), partial(answer, c), "main") for c in choices[:_MOST_ANSWERS]),
        html(Markup()),
    ]


class Reading:
    def __init__(self, session: Session, sources: Sources) -> None:
        self._session, self._sources = session, sources
        self._top, self._notes, self._plots = Form(), Form(), PlotGrid(4)
        self.layout = parts.column(self._top, self._plots.layout, self._notes)

    def hide(self) -> None:
        self._top.write()
        self._notes.write()
        self._plots.show([])

    def show(self, summary: DataSummary | None, error: ApiError | None) -> None:
        session, check = self._session, self._session.selection.check
        read = summary.options if summary else check.data_options
        is_pairs = read.kind == "pairs" or bool(check.inputs or check.outputs or check.output_file)
        self._top.write(
            parts.heading("How the data was read"),
            *(questions(session, error) if error else ()),
            select(
                session, CHECK + "kind", _KINDS, value=read.kind, look="field", act=self._set_kind
            ),
            *(self._of_pairs(read) if is_pairs else self._of_runs(read)),
            html(parts.hint(f"{_arrays(summary)}{_WORDS}"), name="arrays"),
        )
        charts = []
        if summary:
            channel = session.selection.look.channel
            charts = [
                state_chart(each.title, each.space, each.axes, each.values, channel)
                for each in summary.snapshots
            ]
        self._plots.show(with_axis_names(charts, summary.axis_names if summary else ()))
        notes = summary.notes if summary else []
        self._notes.write(
            *(parts.hint(in_screen_words(note, CHECK_LABELS)) for note in notes),
            *(self._known_facts(is_pairs=is_pairs) if summary else ()),
        )

    def _known_facts(self, *, is_pairs: bool) -> list[Control]:
        """What the user may know of the data, and a card would otherwise estimate."""
        session = self._session
        bounds = typed(session, CHECK + "bounds", "such as 0, none", look="field")
        if is_pairs:
            return [bounds]
        noise = typed(session, CHECK + "noise", "work it out", look="field")
        return [bounds, noise, select(session, CHECK + "stationary", _YES_OR_NO, look="field")]

    def _set_kind(self, kind: str) -> None:
        """Choose runs or pairs, and drop the options of the other kind."""
        choose(
            self._session,
            **dict.fromkeys([*DataOptions.model_fields, *ABOUT_THE_DATA]) | {"kind": kind or None},
        )

    def _box(self, read: DataOptions, name: str, usual: str = "work it out") -> Control:
        """An option's box, which while it is empty shows what was taken from the file."""
        return typed(self._session, CHECK + name, str(getattr(read, name) or usual), look="field")

    def _of_runs(self, read: DataOptions) -> list[Control]:
        boxes = [self._box(read, name) for name in ("variable", "layout", "dimensions")]
        return [*boxes, self._box(read, "every", "1"), self._box(read, "cases")]

    def _of_pairs(self, read: DataOptions) -> list[Control]:
        names = ("inputs", "layout", "outputs", "output_layout", "cases")
        file = self._sources.dropzone(
            "outputs",
            "True outputs",
            "If the true outputs are in another file",
            lambda upload_id: choose(self._session, output_file=upload_id, outputs=None),
            chosen=self._sources.name_of(read.output_file),
            look="wide slim",
        )
        return [*(self._box(read, name) for name in names), file]


def _arrays(summary: DataSummary | None) -> str:
    if not summary:
        return ""
    arrays = [f"{name} ({' × '.join(map(str, shape))})" for name, shape in summary.arrays.items()]
    rest = " and more" if len(arrays) > _MOST_ANSWERS else ""
    return f"The file holds {', '.join(arrays[:_MOST_ANSWERS])}{rest}. "
