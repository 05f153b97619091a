"""One saved result in full, or two side by side."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from markupsafe import Markup

from ...diagnostics.assessment.card import Assessment, Use
from ...diagnostics.listing import is_never
from ...diagnostics.report import Report
from ...diagnostics.saved import Result, result_of
from ...formats.folder import DROPPED
from ...formats.tscope import DAMAGE, Header
from ...plots.charts import Chart, Sheet, in_rows
from ...plots.panels import on_one_scale, panels_of
from .. import figures, parts
from ..browser import Form
from ..client import ApiError
from ..labels import as_cell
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
    """`problem` says why a file has no result to show."""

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
        marks = [f"{side}: " * (len(opened) > 1) for side in _SIDES]
        self._top.write(
            *(
                html(_described(each, mark), "side")
                for each, mark in zip(opened, marks, strict=False)
            ),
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


def _alone(opened: list[Opened]) -> list[Chart]:
    return [_named(name, chart) for each in opened for name, chart in (each.panels or {}).items()]


def _paired(first: Opened, second: Opened) -> list[Chart]:
    """What both have comes first, in pairs on one scale."""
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


def _described(opened: Opened, mark: str) -> Markup:
    header, result, heading = opened.header, opened.result, parts.heading(mark + opened.file)
    if not (header and result):
        return heading + parts.box("error", opened.problem, "not opened", "alert")
    labels = "".join(f", {name} {as_cell(value)}" for name, value in header.labels.items())
    if isinstance(result, Assessment):
        opening = parts.box("warning", result.opening, "older rules")
        found = Markup().join(
            [
                opening if result.has_older_rules else parts.hint(result.opening),
                *(parts.graded(name, use.grade, _said(use)) for name, use in result.uses.items()),
                *map(parts.paragraph, result.trust),
            ]
        )
    else:
        found = parts.finding_list(result.findings) if isinstance(result, Report) else Markup()
    notes = result.assumptions if isinstance(result, Report) else result.notes
    about = parts.hint(f"{header.title}{labels}.")
    return heading + about + found + Markup().join(map(parts.hint, notes))


def _said(use: Use) -> str:
    why, step = use.cause and f"Why: {use.cause}", use.next_step and f"Next: {use.next_step}"
    return " ".join(filter(None, [use.text, why, step]))


def _numbers(opened: list[Opened]) -> Markup:
    summaries = [each.header.summary for each in opened if each.header]
    rows = [
        [name, *(_number(summary, name) for summary in summaries)]
        for name in dict.fromkeys(name for summary in summaries for name in summary)
    ]
    columns = ["", *_SIDES] if opened[1:] else ["", "value"]
    return parts.folded("All the numbers", parts.table(columns, rows))


def _number(summary: Mapping[str, Any], name: str) -> str:
    return "never" if is_never(summary, name) else as_cell(summary.get(name))
