"""A grid of latitudes and longitudes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..errors import RequestError
from .arrays import Array, Matrix, States
from .basis import Basis, BasisName
from .laplacian import Edges
from .space import Space, as_numbers
from .tensors import constant_beside

_LEAST_DEGREE = 31


class Sphere(Space):
    """Fields of shape (latitudes, longitudes). A point weighs as much as the area of its cell.

    Args:
        lat: The latitudes in degrees, rising or falling. They need not be evenly spaced.
        lon: The longitudes in degrees, rising. They may cover only a part of the globe.
        channels: How many fields a state holds on its first axis, if it has such an axis.
        mask: True where a point counts, such as over the ocean. It may differ by channel.
        lon_first: Whether the fields have the shape (longitudes, latitudes) instead.

    Notes:
        A part of the globe, uneven longitudes or a mask get the `laplacian` basis in place of the
        harmonics.

    Example:
        >>> globe = ts.Sphere(lat=[-67.5, -22.5, 22.5, 67.5], lon=[0, 90, 180, 270])
        >>> globe.weights[:, 0].round(2)
        array([0.59, 1.41, 1.41, 0.59])
    """

    kind = "sphere"

    def __init__(
        self,
        lat: ArrayLike,
        lon: ArrayLike,
        channels: int | None = None,
        mask: ArrayLike | None = None,
        lon_first: bool = False,
    ) -> None:
        self.lon_first = bool(lon_first)
        self.lat = as_numbers(lat, "lat")
        self.lon = as_numbers(lon, "lon")
        for name, values in (("lat", self.lat), ("lon", self.lon)):
            if values.ndim != 1 or len(values) < 4:
                raise RequestError(f"{name} must be a list of 4 or more, got {values.shape}")
        self.lon = np.unwrap(self.lon, period=360)
        steps = np.diff(self.lat)
        if np.abs(self.lat).max() > 90 + 1e-4 or not ((steps > 0).all() or (steps < 0).all()):
            raise RequestError("lat must rise or fall steadily, between −90 and 90 degrees")
        if not (np.diff(self.lon) > 0).all():
            raise RequestError("lon must rise steadily, in degrees")
        if np.ptp(self.lon) > 360 - 1e-4:
            raise RequestError("the last longitude repeats the first; drop it, also in the states")
        turn = np.ptp(self.lon) + np.diff(self.lon).mean()
        if np.abs(self.lat).max() < 1.6 and abs(turn - 2 * np.pi) < 1e-5:
            raise RequestError("lat and lon are in radians; give them in degrees")
        shape = len(self.lat), len(self.lon)
        super().__init__(shape[::-1] if lon_first else shape, channels, mask)

    def geometry(self) -> dict[str, Any]:
        return {"lat": self.lat, "lon": self.lon} | ({"lon_first": True} if self.lon_first else {})

    def reordered(self, fields: Any) -> Any:
        """Fields turned from this sphere's order of axes to (latitudes, longitudes), or back."""
        return fields.swapaxes(-1, -2) if self.lon_first else fields

    @property
    def _latitude_edges(self) -> Array:
        """The cells' edges in radians. The outermost reach the pole, if it is a step away."""
        lat = self.lat
        edges = _edges(lat)
        for end, inner in ((0, 1), (-1, -2)):
            pole = np.copysign(90, lat[end] - lat[inner])
            if abs(pole - lat[end]) <= 1.01 * abs(lat[end] - lat[inner]):
                edges[end] = pole
        return np.radians(edges)

    @property
    def _wraps(self) -> bool:
        return bool(360 - np.ptp(self.lon) < 1.5 * np.diff(self.lon).max())

    @property
    def _longitude_steps(self) -> Array:
        """The angle from each longitude to the next, in radians."""
        steps = np.diff(self.lon)
        return np.radians(np.r_[steps, 360 - np.ptp(self.lon) if self._wraps else steps[-1]])

    @property
    def _widths(self) -> Array:
        if not self._wraps:
            return np.diff(_edges(np.radians(self.lon)))
        steps = self._longitude_steps
        return (steps + np.roll(steps, 1)) / 2

    def cell_sizes(self) -> Array:
        areas = np.outer(np.abs(np.diff(np.sin(self._latitude_edges))), self._widths)
        return np.ascontiguousarray(self.reordered(areas))

    def edges(self) -> Edges:
        """Neighbours, tied by their face's length over the distance between their centres."""
        edges = self._latitude_edges
        apart = np.r_[np.abs(np.diff(np.radians(self.lat))), 1]
        northward = np.outer(np.cos(edges[1:]) / apart, self._widths)
        middles = (edges[1:] + edges[:-1]) / 2
        eastward = np.outer(np.abs(np.diff(edges)) / np.cos(middles), 1 / self._longitude_steps)
        north, east = (1, 0) if self.lon_first else (0, 1)
        return Edges.joined(
            Edges.along(self.shape, north, self.reordered(northward), wraps=False),
            Edges.along(self.shape, east, self.reordered(eastward), wraps=self._wraps),
        )

    @property
    def default_basis(self) -> BasisName:
        """Spherical harmonics, if the points cover the globe with evenly spaced longitudes."""
        is_even = self._wraps and np.allclose(self._longitude_steps, self._widths[0], rtol=1e-3)
        is_whole = self.mask is None and np.ptp(self._latitude_edges) > np.pi - 1e-9
        return "harmonic" if is_even and is_whole else "laplacian"

    def _new_basis(self, name: BasisName, modes: int) -> Basis:
        if name != "harmonic":
            return super()._new_basis(name, modes)
        return HarmonicBasis(self, min(max(modes, _LEAST_DEGREE), highest_degree(self)))

    def __repr__(self) -> str:
        return self.describe(f"<{len(self.lat)} latitudes>", f"<{len(self.lon)} longitudes>")


def highest_degree(space: Space) -> int:
    """The highest degree of harmonics that a sphere's points resolve, with the poles or without."""
    is_turned = isinstance(space, Sphere) and space.lon_first
    latitudes, longitudes = space.shape[::-1] if is_turned else space.shape
    return min(latitudes - 2, (longitudes - 1) // 2)


class HarmonicBasis(Basis):
    """Real spherical harmonics. A wave is (degree, order), and a negative order is a sine."""

    def __init__(self, sphere: Sphere, degree: int) -> None:
        channels = sphere.channels or 1
        latitudes, longitudes = len(sphere.lat), len(sphere.lon)
        self._reordered = sphere.reordered
        orders = np.arange(-degree, degree + 1)
        even_longitudes = sphere.lon[0] + np.arange(longitudes) * 360 / longitudes
        angles = np.outer(orders, np.radians(even_longitudes))
        around = np.where(orders[:, None] < 0, -np.sin(angles), np.cos(angles))
        self._around = around / np.linalg.norm(around, axis=1, keepdims=True)
        roots = np.sqrt(sphere.reordered(sphere.weights)[:, 0])
        colatitude = np.radians(90 - sphere.lat).clip(0, np.pi)
        self._along = np.zeros((len(orders), degree + 1, latitudes))
        for order in range(degree + 1):
            degrees = np.arange(order, degree + 1)[:, None]
            legendre = special.sph_legendre_p(degrees, order, colatitude).reshape(len(degrees), -1)
            # The cells' areas are no exact quadrature, so what is left of the overlaps is removed.
            q, r = np.linalg.qr((legendre * roots).T)
            self._along[[degree - order, degree + order], order:] = (q * np.sign(r.diagonal())).T
        shell, channel, place = np.indices((degree + 1, channels, len(orders))).reshape(3, -1)
        exists = np.abs(orders[place]) <= shell
        shell, channel, place = shell[exists], channel[exists], place[exists]
        self._index = channel, place, shell
        waves = np.column_stack([shell, orders[place]])
        super().__init__(sphere, waves, channel, np.zeros(len(shell), dtype=bool), radii=shell)

    def coefficients(self, states: States) -> Matrix:
        around = constant_beside(self._around, states)
        along = constant_beside(self._along, states)
        fields = self._reordered(states.reshape(len(states), -1, *self.grid.shape)) @ around.T
        by_order = fields.reshape(-1, *fields.shape[2:]).swapaxes(0, 2)
        table = (along @ by_order).swapaxes(0, 2).swapaxes(1, 2)
        return table.reshape(len(states), -1, *table.shape[1:])[:, *self._index]

    def states(self, coefficients: Matrix) -> States:
        table = np.zeros((len(coefficients), self.grid.channels or 1, *self._along.shape[:2]))
        table[:, *self._index] = coefficients
        fields = np.einsum("ncml,mlj->ncjm", table, self._along, optimize=True) @ self._around
        return self._reordered(fields).reshape(-1, *self.grid.state_shape)


def _edges(centres: Array) -> Array:
    middles = (centres[1:] + centres[:-1]) / 2
    return np.r_[2 * centres[0] - middles[0], middles, 2 * centres[-1] - middles[-1]]
