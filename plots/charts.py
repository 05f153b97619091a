"""What a plot shows, apart from how it is drawn."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from ..core.arrays import Array, Matrix
from ..diagnostics.table import Row, Table

# Okabe and Ito's colours, which stay apart for colour-blind readers and on either theme.
MODEL, TRUE, OTHER, NEUTRAL = "#0072B2", "#E69F00", "#CC79A7", "#888888"
COLOURS = (MODEL, TRUE, "#009E73", OTHER, "#D55E00", "#56B4E9", "#B8A800", NEUTRAL)
# Behind a field, where a hole or a mask must not look like the white of zero.
BLANK = "#88888855"

Style: TypeAlias = Literal["solid", "dashed", "dotted", "points", "marked", "bar"]


def numbers(values: Any) -> Array:
    """A report's lists, with NaN in place of None."""
    return np.array(values, dtype=float)


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


@dataclass(frozen=True)
class Series:
    """Series that share a `legend` have one entry in it; an empty one has none."""

    name: str
    x: Any
    y: Any
    colour: str = MODEL
    style: Style = "solid"
    spread: Any = None
    legend: str | None = None
    # Of a bar, as a share of the widest.
    thickness: float = 1

    @property
    def entry(self) -> str:
        return self.name if self.legend is None else self.legend


@dataclass(frozen=True)
class Band:
    """A shaded stretch of the x axis."""

    name: str
    low: float
    high: float


@dataclass(frozen=True)
class Curves:
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    caption: str = ""
    band: Band | None = None
    log_x: bool = False
    log_y: bool = False
    # A logarithmic axis shows this many powers of ten at most.
    decades: float = 17
    x_ticks: Sequence[tuple[float, str]] = ()
    # Values that the y axis includes, so that noise is not blown up into structure.
    y_includes: Sequence[float] = ()
    # In place of the limits that the series would give.
    y_range: tuple[float, float] | None = None
    # What `figure` calls it, where the title would not do because it changes with the numbers.
    name: str = ""

    @property
    def is_empty(self) -> bool:
        return not any(np.isfinite(numbers(series.y)).any() for series in self.series)

    def x_limits(self) -> tuple[float, float]:
        if self.x_ticks:
            last = max(self.x_ticks[-1][0], *(round(max(series.x)) for series in self.series), 0)
            return self.x_ticks[0][0] - 0.6, last + 0.6
        return _limits([series.x for series in self.series], self.log_x, 0.02)

    def y_limits(self) -> tuple[float, float]:
        shown = [self.y_includes, *(series.y for series in self.series)]
        for series in self.series:
            if series.spread is not None:
                y, spread = numbers(series.y), numbers(series.spread)
                shown += [y + spread] if self.log_y else [y + spread, y - spread]
        return self.y_range or _limits(shown, self.log_y, 0.06, self.decades)

    def points(self, series: Series) -> tuple[Array, Array]:
        """What to draw. A bar is a thick line that rises from the axis."""
        x, y = numbers(series.x), numbers(series.y)
        floor = self.y_limits()[0]
        if self.log_y:
            y = np.maximum(y, floor / 10)  # zero leaves through the axis, and is not dropped
        if series.style == "bar":
            ends = np.c_[np.full(len(y), floor if self.log_y else 0), y, np.full(len(y), np.nan)]
            return np.repeat(x, 3)[:-1], ends.ravel()[:-1]
        return x, y

    def envelope(self, series: Series) -> tuple[Array, Array, Array]:
        """x, and one standard deviation to either side, where all are defined."""
        x, y, spread = numbers(series.x), numbers(series.y), numbers(series.spread)
        defined = np.isfinite(y + spread)
        floor = self.y_limits()[0] if self.log_y else -np.inf
        low, high = (np.maximum(y + sign * spread, floor)[defined] for sign in (-1, 1))
        return x[defined], low, high

    def rows(self) -> Iterator[Row]:
        ticks = dict(self.x_ticks)
        for series in self.series:
            spread = np.full(len(series.x), np.nan) if series.spread is None else series.spread
            for x, y, std in zip(*map(numbers, (series.x, series.y, spread)), strict=True):
                place = ticks.get(round(x), round(x)) if series.style == "bar" else ticks.get(x, x)
                yield {"series": series.name, "x": place, "value": y, "std": std}


@dataclass(frozen=True)
class Coloured:
    """Values as colours. With `decades`, the scale is logarithmic over that many powers of ten
    below its top, for either sign, and linear nearer to zero."""

    decades: int | None = field(default=None, kw_only=True)
    name: str = field(default="", kw_only=True)

    if TYPE_CHECKING:

        @property
        def values(self) -> Matrix: ...
        @property
        def value_limits(self) -> tuple[float, float]: ...

    @property
    def is_empty(self) -> bool:
        return not np.isfinite(self.values).any()

    @property
    def shades(self) -> Matrix:
        """What is looked up in the colour map, between `colour_limits`."""
        return self._shade(self.values / self.value_limits[1]) if self.decades else self.values

    @property
    def colour_limits(self) -> tuple[float, float]:
        return (float(np.sign(self.value_limits[0])), 1.0) if self.decades else self.value_limits

    @property
    def colour_ticks(self) -> dict[float, str]:
        """The label of each shade on a logarithmic scale."""
        (low, high), shares = self.value_limits, [10.0**-n for n in range(self.decades or 0)]
        shares = shares and [0.0, *shares, *(-share for share in shares if low < 0)]
        return {
            round(float(self._shade(s)), 4): f"{s * high:.2g}".replace("e-0", "e-")
            for s in sorted(shares)
        }

    def _shade(self, share: Any) -> Any:
        reach = 10 ** (self.decades or 0)
        return np.sign(share) * np.log1p(reach * np.abs(share)) / np.log1p(reach)


@dataclass(frozen=True)
class Heatmap(Coloured):
    """A projected map. Colours run from −limit, or from 0 if it is not signed, to limit."""

    title: str
    values: Matrix
    limit: float
    signed: bool = True
    caption: str = ""
    x_label = "input mode"
    y_label = "output mode"
    is_matrix = True

    @property
    def extent(self) -> tuple[float, ...]:
        return (0.5, self.modes + 0.5) * 2

    @property
    def modes(self) -> int:
        return len(self.values) // 2

    @property
    def colour_map(self) -> str:
        return "RdBu_r" if self.signed else "Reds"

    @property
    def value_limits(self) -> tuple[float, float]:
        return -self.limit if self.signed else 0.0, self.limit

    @property
    def ticks(self) -> list[int]:
        step = 1 if self.modes <= 8 else 4 if self.modes <= 24 else 8 * -(-self.modes // 48)
        return sorted({1, *range(step, self.modes + 1, step)})

    def rows(self) -> Iterator[Row]:
        for (row, column), value in np.ndenumerate(self.values):
            yield {"series": wave(row), "x": wave(column), "value": value, "std": None}


class Points(NamedTuple):
    """A field where it is given, if a picture's pixels lie elsewhere."""

    x: Array
    y: Array
    values: Array
    # Only those of a mesh that is coarse enough for them to be seen.
    triangles: Array | None = None


@dataclass(frozen=True)
class Picture(Coloured):
    """Values as colours, with a row for each position along y."""

    title: str
    x_label: str
    y_label: str
    values: Matrix
    # The outer edges: the least and the largest x, then the same for y.
    extent: tuple[float, ...]
    value_limits: tuple[float, float]
    caption: str = ""
    # A matrix has its first row at the top.
    is_matrix: bool = False
    points: Points | None = None
    # Whether a length along x must look as long as the same length along y.
    is_to_scale: bool = False
    background: str | None = None

    @property
    def colour_map(self) -> str:
        low, high = self.value_limits
        return "RdBu_r" if low == -high else "Reds" if low == 0 else "viridis"

    def centres(self) -> tuple[Array, Array]:
        (left, right, first, last), (rows, columns) = self.extent, self.values.shape
        x, y = (
            np.linspace(a, b, 2 * n + 1)[1::2]
            for a, b, n in ((left, right, columns), (first, last, rows))
        )
        return x.round(12), y.round(12)

    def rows(self) -> Iterator[Row]:
        if self.points:
            for across, up, value in zip(*self.points[:3], strict=True):
                yield {"series": up, "x": across, "value": value, "std": None}
            return
        x, y = self.centres()
        for (row, column), value in np.ndenumerate(self.values):
            yield {"series": y[row], "x": x[column], "value": value, "std": None}


Chart: TypeAlias = Curves | Heatmap | Picture


@dataclass(frozen=True)
class Sheet:
    """Rows of charts that make one figure."""

    title: str
    charts: Sequence[Sequence[Chart]]
    caption: str = ""

    def table(self) -> Table:
        """Every plotted number. In a map or a picture, `series` is the position along y."""
        table: Table = Table.of(
            {"panel": chart.title, "x_axis": chart.x_label, "y_axis": chart.y_label} | row
            for charts in self.charts
            for chart in charts
            for row in chart.rows()
        )
        return table


def wave(index: int) -> str:
    """The name of a map's row or column."""
    return f"{('cos', 'sin')[index % 2]} {index // 2 + 1}"


def log_ticks(low: float, high: float) -> dict[float, str]:
    """Labelled ticks for a logarithmic axis. A short one needs more than the powers of ten."""
    powers = range(int(np.floor(np.log10(low))), int(np.log10(high)) + 1)
    steps = (1,) if high > 200 * low else (1, 2, 5) if high > 8 * low else np.arange(1, 10)
    ticks = [t for power in powers for s in steps if low <= (t := float(f"{s}e{power}")) <= high]
    if len(ticks) < 2:
        ticks = [float(f"{tick:.3g}") for tick in np.geomspace(low, high, 5)[1:-1]]
    return {tick: f"{tick:g}".replace("e-0", "e-") for tick in ticks[:: -(-len(ticks) // 7)]}


def defined(series: Iterable[Series]) -> list[Series]:
    """The series that were measured. Any other would leave a bare entry in the legend."""
    return [each for each in series if np.isfinite(numbers(each.y)).any()]


def drawable(charts: Iterable[Chart]) -> list[Chart]:
    return [chart for chart in charts if not chart.is_empty]


def bars(
    title: str, x_label: str, y_label: str, names: list[str], sides: list[Series], caption: str
) -> Curves:
    """A chart with a bar of each series for each name. Their `x` is set here."""
    count, places = max(len(sides), 1), np.arange(len(names))
    thickness = min(1, 3 / ((len(names) + 0.2) * count))
    series = [
        replace(
            side,
            x=places + 0.7 * (index + 0.5 - count / 2) / count,
            style="bar",
            thickness=thickness,
        )
        for index, side in enumerate(sides)
    ]
    ticks = [*enumerate(names)][:: -(-len(names) // 12)]
    return Curves(title, x_label, y_label, series, caption, x_ticks=ticks, y_includes=[0])


def in_rows(charts: Sequence[Chart], width: int = 3) -> list[Sequence[Chart]]:
    return [charts[start : start + width] for start in range(0, len(charts), width)]


def _limits(
    parts: Sequence[Any], logarithmic: bool, margin: float, decades: float = np.inf
) -> tuple[float, float]:
    values = np.concatenate([np.empty(0), *map(numbers, parts)])
    values = values[np.isfinite(values)]
    if logarithmic:
        values = np.log10(values[values > 0])
        values = np.maximum(values, values.max(initial=-300) - decades)
    low, high = (values.min(), values.max()) if values.size else (0.0, 1.0)
    room = margin * (high - low) if high - low > 1e-9 * abs(high) else 0.1 * abs(high) or 0.5
    ends = np.array([low - room, high + room])
    low, high = 10**ends if logarithmic else ends
    return float(low), float(high)
