"""How a field on a grid, a sphere or a mesh becomes the pixels of a picture.

A picture has the same few pixels whatever the mesh, so a large one does not slow the browser.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from ..core.arrays import Array, Matrix
from ..diagnostics.sections import Geometry
from .charts import BLANK, Picture, Points, numbers

_PIXELS = 320
# More triangles than this would hide the field behind their edges.
_OUTLINED_TRIANGLES = 2500
_CANDIDATES_AT_ONCE = 2**19
# A surface is seen from above one corner. The rows are: to the right, up, and towards the eye.
_VIEW = np.array([[1, 1, 0], [-1, 1, 2], [1, -1, 1]]) / np.sqrt([[2], [6], [3]])
_recent_meshes: deque[tuple[Any, "Canvas"]] = deque(maxlen=2)


@dataclass(frozen=True)
class Canvas:
    """Where fields are drawn. `paint` gives their pixels, and `points` any values off those."""

    extent: tuple[float, ...]
    paint: Callable[[Array], Matrix]
    labels: tuple[str, str] = ("x", "y")
    note: str = ""
    points: Callable[[Array], Points] | None = None
    is_to_scale: bool = False

    def visible(self, field: Array) -> Array:
        return self.points(field).values if self.points else self.paint(field)

    def picture(
        self, title: str, field: Array, limits: tuple[float, float], caption: str
    ) -> Picture:
        return Picture(
            title,
            *self.labels,
            self.paint(field),
            self.extent,
            limits,
            f"{caption} {self.note}".strip(),
            points=self.points(field) if self.points else None,
            is_to_scale=self.is_to_scale,
            background=BLANK,
        )


def edges(positions: Sequence[Any]) -> tuple[float, float]:
    if len(positions) < 2:
        return positions[0] - 0.5, positions[0] + 0.5
    first, second, before_last, last = (positions[index] for index in (0, 1, -2, -1))
    return first - (second - first) / 2, last + (last - before_last) / 2


def canvas_of(space: Geometry, axes: Sequence[Any] | None = None) -> Canvas:
    """The canvas of a space. `axes` are those of a field that was thinned."""
    if space.kind == "sphere":
        return on_a_sphere(axes or space.axes or [], lon_first=space.lon_first)
    if space.kind != "mesh":
        return on_a_grid(axes or space.axes or [])
    mesh = space.points, space.triangles, space.cut
    for known, canvas in list(_recent_meshes):
        if known == mesh:
            return canvas
    _recent_meshes.append((mesh, canvas := _on_a_mesh(space)))
    return canvas


def on_a_grid(axes: Sequence[Any]) -> Canvas:
    """The canvas of a plane, or of a cut through the middle of a volume."""
    extent = (*edges(axes[0]), *edges(axes[1]))
    if len(axes) == 2:
        return Canvas(extent, np.transpose)
    middle = len(axes[2]) // 2
    return Canvas(extent, lambda u: u[..., middle].T, note=f"Cut at z = {axes[2][middle]:.3g}.")


def on_a_sphere(axes: Sequence[Any], *, lon_first: bool = False) -> Canvas:
    """A map with north up, on which each pixel has the value of the cell that it lies in."""
    lat, lon = map(numbers, axes[::-1] if lon_first else axes)
    (south, north), (west, east) = np.clip(sorted(edges([*lat])), -90, 90), edges([*lon])

    def cells(positions: Array, low: float, high: float) -> Array:
        is_even = np.allclose(np.diff(positions), (high - low) / len(positions), rtol=1e-3)
        centres = _centres(low, high, len(positions) if is_even else max(len(positions), _PIXELS))
        return np.asarray(np.abs(centres[:, None] - positions).argmin(axis=1))

    pixels = np.ix_(cells(lat, south, north), cells(lon, west, east))
    x, y = (each.ravel() for each in np.meshgrid(lon, lat))
    return Canvas(
        (west, east, south, north),
        lambda u: (u.T if lon_first else u)[pixels],
        ("longitude (°)", "latitude (°)"),
        points=lambda u: Points(x, y, (u.T if lon_first else u).ravel()),
    )


def _on_a_mesh(space: Geometry) -> Canvas:
    """A canvas on which a field is linear within each cell, as in the elements that weigh it."""
    nodes, labels, note = numbers(space.points), ("x", "y"), ""
    cells = np.array(space.cut.tetrahedra if space.cut else space.triangles)
    is_plane = nodes.shape[1] == 2
    if space.cut:
        nodes, note = nodes - [0, 0, space.cut.z], f"Cut at z = {space.cut.z:.3g}."
    elif not is_plane:
        nodes, labels = nodes @ _VIEW.T, ("(x + y) / √2", "(y − x + 2z) / √6")
        note = "The surface is seen from the direction (1, −1, 1)."
    drawn = nodes[cells, :2].reshape(-1, 2)
    low, high = drawn.min(axis=0), drawn.max(axis=0)
    counts = np.maximum(np.ceil(_PIXELS * (high - low) / (high - low).max()), 16).astype(int)
    in_pixels = np.c_[(nodes[:, :2] - low) / (high - low) * counts - 0.5, nodes[:, 2:]]
    pixel, cell, shares = _covering(in_pixels[cells], counts)
    corners = cells[cell]

    def paint(u: Array) -> Matrix:
        image = np.full(counts.prod(), np.nan)
        image[pixel] = (u[corners] * shares).sum(axis=1)
        return image.reshape(counts[::-1])

    seen = cells if is_plane else cells[np.unique(cell)]
    shown, triangles = np.unique(seen, return_inverse=True)
    is_outlined = not space.cut and len(seen) <= _OUTLINED_TRIANGLES
    x, y = nodes[shown, :2].T

    def points(u: Array) -> Points:
        return Points(x, y, u[shown], triangles.reshape(seen.shape) if is_outlined else None)

    extent = (low[0], high[0], low[1], high[1])
    return Canvas(extent, paint, labels, note, None if space.cut else points, is_to_scale=True)


def _covering(corners: Array, counts: Array) -> tuple[Array, Array, Array]:
    """Each covered pixel, the cell nearest to the eye there, and the share of each of its corners.

    Corners are in pixels. Of a tetrahedron, only what lies at the height 0 covers anything.
    """
    size = corners.shape[1]
    frames = np.concatenate([corners[..., : size - 1], np.ones((len(corners), size, 1))], axis=2)
    first = np.ceil(corners[..., :2].min(axis=1) - 1e-9).astype(int).clip(0)
    last = np.floor(corners[..., :2].max(axis=1) + 1e-9).astype(int).clip(max=counts - 1)
    boxes = (last - first + 1).clip(0)
    tried = np.flatnonzero(boxes.all(axis=1) & (np.linalg.det(frames) != 0))
    batch = boxes[tried].prod(axis=1).cumsum() // _CANDIDATES_AT_ONCE
    found = []
    for start, stop in pairwise([0, *np.flatnonzero(np.diff(batch)) + 1, len(tried)]):
        cells = tried[start:stop]
        areas = boxes[cells].prod(axis=1)
        own = np.repeat(np.arange(len(cells)), areas)
        cell, place = cells[own], np.arange(len(own)) - (areas.cumsum() - areas)[own]
        y, x = np.array(np.divmod(place, boxes[cell, 0])) + first[cell].T[::-1]
        inverse = np.linalg.inv(frames[cells])
        shares = x[:, None] * inverse[own, 0] + y[:, None] * inverse[own, 1] + inverse[own, -1]
        inside = (shares > -1e-9).all(axis=1)
        found.append(((y * counts[0] + x)[inside], cell[inside], shares[inside]))
    pixel, cell, shares = map(np.concatenate, zip(*found, strict=True))
    nearest_first = np.argsort(-(corners[cell, :, -1] * shares).sum(axis=1))
    kept = nearest_first[np.unique(pixel[nearest_first], return_index=True)[1]]
    return pixel[kept], cell[kept], shares[kept]


def _centres(low: float, high: float, count: int) -> Array:
    return np.linspace(low, high, 2 * count + 1)[1::2]
