"""The player of one run, and the table of all the runs."""

import math
from functools import partial
from typing import Any

from markupsafe import Markup

from ....diagnostics.assessment.card import Assessment
from ....diagnostics.table import Cell, Row
from ....plots.charts import Chart
from ....plots.field_charts import channel_names, with_axis_names
from ....plots.measures import measure_of, plain_number, written
from ....plots.player_charts import PlayedFrames, state_chart
from ....rest.checks import PlayedRun
from ... import parts
from ...browser import Form
from ...client import Fields
from ...fields import select, slider
from ...labels import counted
from ...lists import Pager
from ...live import PlotGrid
from ...session import Session
from ...widgets import Control, button, html
from .answers import Answer

_ROWS_ON_A_PAGE = 100
_MEASURED = ("anomaly_error", "one_step_error", "valid_steps", "blew_up_at")
_MILLISECONDS_A_FRAME = 200


class Player:
    """`top` shows one run, and `table` lists them all."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._answer = Answer(session, PlayedRun.model_validate)
        self._pager = Pager(_ROWS_ON_A_PAGE, lambda: session.announce())
        self._drawn: tuple[PlayedRun, int, PlayedFrames] | None = None
        self._controls, self._plots, self.table = Form(), PlotGrid(4, stretch=True), Form()
        self.top = parts.column(self._controls, self._plots.layout)
        # The run and the frame that are on show. The data's last frame has no step to audit.
        self.place: tuple[int, int] | None = None

    def clear(self) -> None:
        self._answer.forget()
        self.place = None
        self._controls.write()
        self._plots.show([])
        self.table.write()

    def show(self, card: Assessment, request: Fields, names: list[str], *more: Control) -> None:
        """`names` are those of the channels, if the file has any. `more` stand by the slider."""
        rows = sorted(card.runs.rows if card.runs else [], key=_badness, reverse=True)
        if not rows:
            self.clear()
            return
        row = next(
            (each for each in rows if each["run"] == self._session.selection.look.run), rows[0]
        )
        place = {"run": row["run"], "frame": row.get("start") or 0}
        self._answer.ask("POST", "/checks/run", json=request | place)
        noun = "run" if "start" in row else "case"
        self._write_table(card, rows, row["run"], noun)
        which = ", the worst" if row is rows[0] else ""
        heading = parts.heading(f"{noun.capitalize()} {row['run']}{which}: truth and model")
        if played := self._answer.value:
            self._play(played, card, names, heading, more)
        elif error := self._answer.error:
            self.place = None
            self._controls.write(heading, parts.problem(self._session.in_screen_words(str(error))))
            self._plots.show([])
        else:  # the last run's plots keep their room
            self.place = None
            self._controls.write(heading, html(parts.hint(f"Fetching the {noun}…"), "waiting"))

    def _play(
        self,
        played: PlayedRun,
        card: Assessment,
        names: list[str],
        heading: Markup,
        more: tuple[Control, ...],
    ) -> None:
        session, look, space = self._session, self._session.selection.look, played.frames.space
        assert space
        channels = 1 if space.kind == "numbers" else space.channels or 1
        channel = min(look.channel, channels - 1)
        if not self._drawn or self._drawn[0] is not played or self._drawn[1] != channel:
            self._drawn = played, channel, PlayedFrames(played.frames, channel)
        frames = [played.first_frame + step for step in played.frames.step]
        # The end of a forecast is where it differs most from the truth.
        wanted = frames[-1] if look.at is None else look.at
        frame = min(frames, key=lambda each: abs(each - wanted))
        self.place = played.run, min(frame, played.last_audited)
        controls: list[Control] = []
        if len(frames) > 1:
            position = slider(session, "at", frames, value=frame, look="grow")
            stepping = {"steps": frames, "milliseconds": _MILLISECONDS_A_FRAME}
            controls += [
                Control("player", "play", "", frame, position.act, "main", stepping),
                position,
            ]
        if channels > 1:
            titles = names if len(names) == channels else channel_names(space)
            options = {title: str(index) for index, title in enumerate(titles)}
            controls.append(select(session, "channel", options, value=channel, look="field"))
        self._controls.write(
            heading if controls else html(heading, "grow"),
            *controls,
            *more,
            parts.hint(played.ended) if played.ended else None,
        )
        charts: list[Chart] = self._drawn[2].charts(frames.index(frame))
        if given := played.input:
            charts.insert(
                0, state_chart(given.title, given.space, given.axes, given.values, channel)
            )
        self._plots.show(with_axis_names(charts, card.axis_names))

    def _write_table(self, card: Assessment, rows: list[Row], run: Cell, noun: str) -> None:
        measured = [name for name in _MEASURED if name in rows[0]]
        cells = [
            [
                row["run"],
                f"{noun.capitalize()} {row['run']}",
                *(
                    plain_number(row[name]) if row[name] is not None else "–"
                    for name in card.inputs
                ),
                *(_cell(row, name) for name in measured),
            ]
            for row in self._pager.page(rows)
        ]
        titles = [noun.capitalize(), *card.inputs, *(measure_of(name).label for name in measured)]
        table = {"columns": titles, "rows": cells}
        self.table.write(
            html(parts.heading(f"The {counted(len(rows), noun)}, the worst first"), "grow"),
            button("Table as CSV", partial(self._download, card)),
            Control("table", "runs", "Runs", run, self._choose, "wide tall", table),
            *self._pager.controls(len(rows)),
        )

    def _choose(self, run: int) -> None:
        self._session.change(run=run, at=None)

    def _download(self, card: Assessment, _: Any) -> None:
        if card.runs:
            self.table.download("tangentscope-runs.csv", card.runs.to_csv().encode())


def _badness(row: Row) -> float:
    """A key for sorting. A forecast that is not finite is the worst of all."""
    if row["anomaly_error"] is None:
        return math.inf if row.get("blew_up_at") else -math.inf
    return float(row["anomaly_error"])


def _cell(row: Row, name: str) -> str:
    if name == "blew_up_at" and row[name] is None and not row.get("ran_alone"):
        return "not run alone"
    if name == "anomaly_error" and row[name] is None and row.get("blew_up_at"):
        return "not finite"
    return written(name, row[name])
