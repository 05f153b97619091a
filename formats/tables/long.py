"""Tables with one row for each point: a column for each coordinate and each quantity."""

import re
from dataclasses import replace

import numpy as np

from ...errors import StateError
from ..names import names_sample, names_space, names_state, names_time, space_rank
from ..positions import closes_smoothly, could_be_positions, is_monotone, labels_stacked_states
from ..state import MIN_POINTS
from ..variables import Variable, listed
from .cells import Body, labels_rows

_FRAME_NAME = re.compile(r"(.*?) ?@ ?t(?:ime)? ?=.*")


def column_variables(
    body: Body, columns: list[int], titles: list[str], blanks: list[int]
) -> list[Variable]:
    by_title = dict(zip(_unique(titles, columns), columns, strict=True))
    rows = np.arange(len(body.rows))
    gaps = np.unique(np.searchsorted(body.numbers, blanks))
    gaps = gaps[(gaps > 0) & (gaps < len(rows))]
    keys: dict[str, int | None] = {}  # the name of each axis but x, and its column of labels
    if (blocks := _blocks(body, columns, gaps)) is not None:
        rows, keys = blocks, {"": None}
        if len(columns) > 2 and not np.ptp(body.values[rows, columns[0]].real, axis=1).any():
            title = next(iter(by_title))
            keys = {title: by_title.pop(title)}
    first = rows[0] if keys else slice(None)
    grid = _grid_column(body.values[first][:, list(by_title.values())].real, list(by_title))
    x = None if grid is None else by_title.pop(grid)
    if not keys:
        keys, rows = _pivot(body, by_title, x)
    by_title = {title: column for title, column in by_title.items() if title not in keys}
    if x is None and not keys and 0 < len(gaps) < len(rows) - 1:
        # Without positions, a skipped empty cell would shift every point after it.
        row = body.numbers[gaps[0] - 1] + 1
        raise StateError(f"row {row} is empty (NaN); fill it in or remove it")

    if keys and not by_title:
        raise StateError(f"the table has only the labels {listed(titles)}, and no column of values")

    # A table has no order of axes, so space is given as x, y, z.
    axes = [*keys.items(), (grid or "", x)]
    ranks = [space_rank(key) for key in keys] + [0]
    order = np.argsort([-1 if rank is None else rank for rank in ranks], kind="stable").tolist()
    rows = rows.transpose(order)
    axes = [axes[axis] for axis in order]
    positions = [
        None if column is None else body.variable(name, _first_line(rows, axis), column)
        for axis, (name, column) in enumerate(axes)
    ]
    # Under a label of no known meaning, gnuplot's blocks may be frames or the rows of a field.
    known = all(not key or labels_rows(key) or space_rank(key) is not None for key in keys)
    stored = (*keys, "x" if grid is None or space_rank(grid) is None else grid)
    names = tuple(stored[axis] for axis in order) if known else ()
    quantity = _quantity_over_time(list(by_title))
    if quantity and not keys:
        frames = body.variable(quantity, rows, np.array(list(by_title.values()))[:, None])
        return [replace(frames, axis_names=("t", "x"), positions=(None, *positions))]
    states = [body.variable(title, rows, column) for title, column in by_title.items()]
    if keys:
        return [replace(one, axis_names=names, positions=tuple(positions)) for one in states]
    return [replace(one, is_grid=True) for one in positions if one] + states


def _quantity_over_time(titles: list[str]) -> str:
    """The one quantity of several columns such as COMSOL's `u @ t=0.1`, or else ""."""
    matches = [_FRAME_NAME.fullmatch(title[:300]) for title in titles]
    quantities = {match[1] if match else "" for match in matches}
    return quantities.pop() if len(titles) > 1 and len(quantities) == 1 else ""


def _first_line(rows: np.ndarray, axis: int) -> np.ndarray:
    return np.asarray(np.moveaxis(rows, axis, -1).reshape(-1, rows.shape[axis])[0])


def _unique(titles: list[str], columns: list[int]) -> list[str]:
    unique: dict[str, None] = {}
    for title, column in zip(titles, columns, strict=True):
        place = f"column {column + 1}"
        unique[f"{title} ({place})" if title in unique else title or place] = None
    return list(unique)


def _blocks(body: Body, columns: list[int], gaps: np.ndarray) -> np.ndarray | None:
    """The rows of each block, if blank lines cut the table as gnuplot's files are cut."""
    sizes = np.diff([0, *gaps, len(body.rows)])
    if len(columns) < 2 or len(sizes) < 2 or np.ptp(sizes) or sizes[0] < MIN_POINTS:
        return None
    rows = np.arange(len(body.rows)).reshape(len(sizes), -1)
    repeats = (body.values[rows, column] for column in columns[:2])
    return rows if any((x == x[0]).all() and is_monotone(x[0].real) for x in repeats) else None


def _grid_column(values: np.ndarray, titles: list[str]) -> str | None:
    if len(titles) < 2:
        return None
    for title, x in zip(titles, values.T, strict=True):
        if names_space(title):
            return None if closes_smoothly(x) else title
    if labels_rows(titles[0]) and labels_stacked_states(values[:, 0]):
        return None  # the times of stacked states would pass for rounded positions
    whole = values[np.isfinite(values[:, :2]).all(axis=1)]
    if len(whole) < MIN_POINTS:
        return titles[0]
    if not names_state(titles[0]) and could_be_positions(whole[:, 0]):
        return titles[0]
    is_second = len(titles) == 2 and not names_state(titles[1])
    return titles[1] if is_second and is_monotone(whole[:, 1], strictly=True) else None


def _is_time(body: Body, column: int, title: str) -> bool:
    """Whether a column is time. T is a temperature, unless each value labels a whole state."""
    return title != "T" or labels_stacked_states(body.values[:, column].real)


def _pivot(
    body: Body, columns: dict[str, int], x: int | None
) -> tuple[dict[str, int | None], np.ndarray]:
    """The columns that label stacked states or a field's rows, and the row of each point."""
    rows = np.arange(len(body.rows))
    times = [name for name in columns if names_time(name) and _is_time(body, columns[name], name)]
    space = [name for name in columns if space_rank(name) and x is not None]
    keys: dict[str, int | None] = {}
    codes: list[np.ndarray] = []
    for name in [*filter(names_sample, columns), *times[:1], *space]:
        if len(keys) + 1 < len(columns) or (x is not None and name not in space):
            labels = body.variable(name, rows, columns[name]).line(0).real
            _, code, counts = np.unique(labels, return_inverse=True, return_counts=True)
            repeats = (counts == counts[0]).all() and counts[0] >= MIN_POINTS
            is_new = not codes or len(np.unique([*codes, code], axis=1).T) > len(counts)
            if repeats and is_new and (name not in space or len(counts) > 1):
                keys[name] = columns[name]
                codes.append(code)
    if keys:
        shape = tuple(int(code.max()) + 1 for code in codes)
        place = np.ravel_multi_index(codes, shape)
        if not np.ptp(np.bincount(place, minlength=np.prod(shape))):
            stacked = np.argsort(place, kind="stable").reshape(*shape, -1)
            lines = stacked.reshape(-1, stacked.shape[-1])
            if x is None or (body.values[lines, x] == body.values[lines[0], x]).all():
                return keys, stacked
    if times and (x is not None or labels_stacked_states(body.values[:, columns[times[0]]].real)):
        raise StateError("the table has a time column, but its times do not share one grid in x")
    return {}, rows
