"""One saved result in full, or two side by side."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any

from markupsafe import Markup

from ...diagnostics.assessment.card import Assessment
from ...diagnostics.listing import is_never
from ...diagnostics.report import Report
from ...diagnostics.saved import Result, result_of
from ...formats.folder import DROPPED
from ...formats.tscope import DAMAGE, Header
from ...plots.audit_summary import verdict_sentence
from ...plots.card_summary import caveats, full_title
from ...plots.charts import Chart, Sheet, in_rows
from ...plots.markup import card_markup, cards_side_by_side
from ...plots.panels import on_one_scale, panels_of
from .. import figures, parts
from ..browser import Form
from ..client import ApiError
from ..labels import as_cell, title_of
from ..live import Group
from ..selection import Look
from ..session import Session
from ..widgets import button, html
from .view import Shown

# The plots are drawn a few at a time, as they are scrolled to.
_PLOTS_AT_ONCE, _ROW_PIXELS = 6, 270
_SIDES = "AB"


@dataclass(frozen=True)
class Opened:
    """A saved file that is open. `problem` says why it has no result to show."""

    file: str
    stamp: str | None
    header: Header | None = None
    result: Result | None = None
    panels: Mapping[str, Chart] | None = None
    problem: str = ""

    @classmethod
    def of(cls, file: str, stamp: str | None, content: dict[str, Any]) -> "Opened":
        try:
            header = Header(**content["header"])
            result = result_of(header.kind, content["result"])
            panels = panels_of(result)
            for chart in panels.values():
                figures.check(chart)
        except DAMAGE as error:
            return cls(file, stamp, problem=f"{file} is damaged ({error!s:.200})")
        return cls(file, stamp, header, result, panels)


class OpenedResults:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._drawn: list[Opened] = []
        self._shown: Shown | None = None
        self._top, self._plots = Form(), parts.column()
        self._groups: dict[int, list[Group]] = {2: [], 3: []}
        self.layout = parts.column(self._top, self._plots)

    async def fetch(self, look: Look, stamps: Mapping[str, str]) -> Callable[[], Shown | None]:
        files = [file for file in dict.fromkeys([look.result, look.beside]) if file]
        return partial(self._draw, [await self._open(file, stamps.get(file)) for file in files])

    async def _open(self, file: str, stamp: str | None) -> Opened:
        for known in self._drawn:
            if stamp and (known.file, known.stamp) == (file, stamp):
                return known
        try:
            content = await self._session.api.call("GET", "/results/content", params={"file": file})
        except ApiError as error:
            return Opened(file, stamp, problem=str(error))
        return await asyncio.to_thread(Opened.of, file, stamp, content)

    def _draw(self, opened: list[Opened]) -> Shown | None:
        if [*map(id, opened)] == [*map(id, self._drawn)]:
            return self._shown
        self._drawn, whole = opened, [each for each in opened if each.result]
        marks = [f"{side}: " if len(opened) > 1 else "" for side in _SIDES]
        cards = {
            mark + each.file: each.result
            for each, mark in zip(opened, marks, strict=False)
            if isinstance(each.result, Assessment)
        }
        self._top.write(
            *(
                html(_described(each, mark, with_grades=len(cards) < 2), "side")
                for each, mark in zip(opened, marks, strict=False)
            ),
            cards_side_by_side(cards) if len(cards) > 1 else None,
            _numbers(whole) if whole else None,
            button("Close", self._close) if opened else None,
            *(
                button(f"Remove {each.file}", partial(self._remove, each.file))
                for each in opened
                if each.stamp and each.file.startswith(DROPPED)
            ),
        )
        charts, width = (_paired(*whole), 2) if whole[1:] else (_alone(whole), 3)
        self._show(charts, width)
        title = " beside ".join(f"{m}{each.file}" for each, m in zip(whole, marks, strict=False))
        results = [each.result for each in whole]
        reply = results[0] if len(results) == 1 else results
        self._shown = Shown(Sheet(title, in_rows(charts, width)), [], reply) if charts else None
        if self._shown and len(whole) == 1 and (header := whole[0].header):
            data_name = str(header.labels.get("data", ""))
            self._shown = replace(self._shown, data_name=data_name, made=_time_in(header))
        return self._shown

    def _show(self, charts: list[Chart], width: int) -> None:
        batches, groups = in_rows(charts, _PLOTS_AT_ONCE), self._groups[width]
        groups += (added := [Group("", width) for _ in batches[len(groups) :]])
        for own_width, own in self._groups.items():
            for place, group in enumerate(own):
                batch = batches[place] if own_width == width and place < len(batches) else []
                # Its room is kept, so that the groups below are not taken to be on the screen.
                group.layout.min_height = _ROW_PIXELS * len(in_rows(batch, width))
                group.show(batch)
        if added:
            self._plots.extend([group.layout for group in added])

    def _close(self, _: Any) -> None:
        self._session.change(result=None, beside=None)

    async def _remove(self, file: str, _: Any) -> None:
        session = self._session
        try:
            await session.api.call("DELETE", "/results", params={"file": file})
        except ApiError as error:
            session.complain(str(error))
            return
        kept = [each.file for each in self._drawn if each.file != file]
        session.change(result=next(iter(kept), None), beside=None)


def _time_in(header: Header) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(header.saved)
    return None


def _alone(opened: list[Opened]) -> list[Chart]:
    return [_named(name, chart) for each in opened for name, chart in (each.panels or {}).items()]


def _paired(first: Opened, second: Opened) -> list[Chart]:
    """The charts of two results. What both have comes first, in pairs on one scale."""
    left, right = first.panels or {}, second.panels or {}
    charts = [
        _named(name, chart, side)
        for name in left
        if name in right
        for chart, side in zip(on_one_scale(left[name], right[name]), _SIDES, strict=True)
    ]
    for own, other, side in zip((left, right), (right, left), _SIDES, strict=True):
        charts += [_named(name, own[name], side) for name in own if name not in other]
    return charts


def _named(name: str, chart: Chart, side: str = "") -> Chart:
    title = f"{side}: {chart.title}" if side else chart.title
    return replace(chart, title=title, caption=f'{chart.caption} `figure("{name}")`'.lstrip())


def _described(opened: Opened, mark: str, *, with_grades: bool) -> Markup:
    header, result, heading = opened.header, opened.result, parts.heading(mark + opened.file)
    if not (header and result):
        return heading + parts.box("error", opened.problem, "not opened", "alert")
    labels = "".join(f", {name} {as_cell(name, value)}" for name, value in header.labels.items())
    title, found = header.title, Markup()
    if isinstance(result, Assessment):
        title = full_title(result)
        if with_grades:
            found = parts.hint(result.read) + card_markup(result)
        else:
            found = Markup().join(parts.box("warning", text, "note") for text in caveats(result))
    elif isinstance(result, Report):
        verdict, *others = result.findings
        found = parts.verdict(verdict.severity, verdict_sentence(result), verdict.text)
        found += parts.finding_list(others) if others else ""
    notes = result.assumptions if isinstance(result, Report) else result.notes
    return heading + parts.hint(f"{title}{labels}.") + found + Markup().join(map(parts.hint, notes))


def _numbers(opened: list[Opened]) -> Markup:
    summaries = [each.header.summary for each in opened if each.header]
    rows = [
        [title_of(name), *(_number(summary, name) for summary in summaries)]
        for name in dict.fromkeys(name for summary in summaries for name in summary)
    ]
    columns = ["", *_SIDES] if opened[1:] else ["", "value"]
    return parts.folded("All the numbers", parts.table(columns, rows))


def _number(summary: Mapping[str, Any], name: str) -> str:
    return "never" if is_never(summary, name) else as_cell(name, summary.get(name))
