"""Where states live: their points, the weight of each, and the size of each channel."""

import copy
import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Self

import numpy as np

from ..errors import RequestError
from .arrays import Array, States, ratio
from .basis import Basis, BasisName, MatrixBasis
from .laplacian import Edges, lowest_eigenvectors
from .state_form import StateForm
from .tensors import beside, constant_beside, library_of, to_numpy

# Rounding leaves this share of a value that is exactly constant, in float64 and in float32.
_ROUNDING = 1e-13
_SINGLE_ROUNDING = 5e-7
_LEAST_EIGENVECTORS = 64


class Space(ABC):
    """The points on which a state is given, with its channels. It owns every norm and mean.

    States are always in the user's units. A change of a state is measured in *standard*
    coordinates: divided by its channel's scale, and multiplied by the root of its point's weight.
    There the plain Euclidean norm is the right one, whatever the units and the mesh.

    Attributes:
        shape: The shape of one field.
        channels: How many fields a state holds on its first axis, if it has such an axis.
        mask: True where a point counts, or None if all do. It has the shape of a field, or of a
            state if it differs by channel.
        centre: Each channel's mean over the test set.
        scale: Each channel's standard deviation about it.
        names: The name of each channel, if they have names.
        form: How the user's functions take a state: with channels last, or as a dict of fields.
        has_scale: False for a constant channel, whose `scale` only sizes finite differences.

    Example:
        >>> truth = ts.random_states(0, 2, 32)
        >>> space = ts.Grid(32).fitted([truth])
        >>> space.anomaly_errors(0.01 * truth, truth).round(3)  # for each state and channel
        array([[0.01],
               [0.01]])
    """

    kind: ClassVar[str]
    names: tuple[str, ...] = ()
    form = StateForm()

    def __init__(self, shape: tuple[int, ...], channels: int | None, mask: Any) -> None:
        self.shape = shape
        self.mask = _checked_mask(mask, shape, channels)
        if np.ndim(mask) > len(shape):
            channels = len(mask)
        self._set_channels(channels, is_complex=False)

    def _set_channels(self, channels: int | None, *, is_complex: bool) -> None:
        self.given_channels = channels
        self.is_complex = is_complex
        self.channels = 2 * (channels or 1) if is_complex else channels
        count = self.channels or 1
        self.centre = np.zeros(count)
        self.scale = np.ones(count)
        self.has_scale = np.ones(count, dtype=bool)
        self.is_fitted = False

    def with_channels(self, channels: int | None, *, is_complex: bool = False) -> Self:
        """The same points. A complex field is held as two channels, its real part first."""
        other = self._copy()
        if self.has_mask_for_each_channel and channels != self.channels:
            other = self._with_mask(np.any(self._channel_masks, axis=0))
        if other.has_mask_for_each_channel and is_complex:
            raise RequestError("complex fields take one mask for all of their channels")
        other._set_channels(channels, is_complex=is_complex)
        if channels != self.given_channels:
            other.names, other.form = (), StateForm(self.form.channels_last)
        return other

    def with_form(self, form: StateForm, names: Sequence[str] = ()) -> Self:
        """The same space, in this form. The fields of a dict name their own channels."""
        other = copy.copy(self)
        other.form, other.names = form, form.channel_names or tuple(names)
        return other

    @property
    def channel_names(self) -> list[str] | None:
        """The name of each real channel, if the user's channels have names."""
        if not self.names:
            return None
        if not self.is_complex:
            return list(self.names)
        return [f"{part} {name}" for name in self.names for part in ("Re", "Im")]

    def channel_label(self, channel: int) -> str:
        """What a sentence calls a channel: its name, or else `channel 2`."""
        return self.channel_names[channel] if self.channel_names else f"channel {channel}"

    @property
    def has_channel_axis(self) -> bool:
        """Whether the user's arrays have an axis of channels beside those of their points."""
        return self.given_channels is not None and len(self.given_shape) > 1

    def _with_mask(self, mask: Array) -> Self:
        other = self._copy()
        other.mask = None if mask.all() else mask
        for cached in ("weights", "digest"):
            vars(other).pop(cached, None)
        return other

    @property
    def has_mask_for_each_channel(self) -> bool:
        return self.mask is not None and self.mask.ndim > len(self.shape)

    @property
    def _channel_masks(self) -> Array:
        """A mask for each channel, or a single one that serves for all."""
        mask = np.ones(self.shape, dtype=bool) if self.mask is None else self.mask
        return mask.reshape(-1, *self.shape)

    @property
    def counted_points(self) -> int:
        """The number of points that count, in the channel that has the most."""
        return int(max(mask.sum() for mask in self._channel_masks))

    def _copy(self) -> Self:
        other = copy.copy(self)
        for cached in ("to_standard", "to_physical"):
            vars(other).pop(cached, None)
        return other

    # Geometry

    @abstractmethod
    def geometry(self) -> dict[str, Any]:
        """The arguments that make these points again, without the channels and the mask."""

    def cell_sizes(self) -> Array | None:
        """Each point's share of the domain, in any unit; None if they are all alike."""
        return None

    def edges(self) -> Edges:
        """The pairs of neighbours that make the Laplacian."""
        raise NotImplementedError

    @property
    def default_basis(self) -> BasisName:
        return "laplacian"

    @property
    def basis_names(self) -> tuple[BasisName, ...]:
        names: list[BasisName] = [self.default_basis, "laplacian", "pod"]
        return tuple(dict.fromkeys(names))

    def basis(self, name: BasisName | None = None, modes: int = 0) -> Basis:
        """An orthonormal basis in standard coordinates. One that is cut short reaches `modes`."""
        name = name or self.default_basis
        if name not in self.basis_names:
            raise RequestError(f"{self!r} has no {name} basis; use {', '.join(self.basis_names)}")
        return _basis(self, name, modes if name in ("laplacian", "harmonic") else 0)

    def _new_basis(self, name: BasisName, modes: int) -> Basis:
        count = max(modes, _LEAST_EIGENVECTORS) + 1
        fields = [self._with_mask(mask).with_channels(None) for mask in self._channel_masks]
        return MatrixBasis(self, [_eigenvectors(field, count) for field in fields], first_rank=0)

    @property
    def dimensions(self) -> int:
        """The number of axes of one field."""
        return len(self.shape)

    @property
    def state_shape(self) -> tuple[int, ...]:
        return self.shape if self.channels is None else (self.channels, *self.shape)

    @property
    def size(self) -> int:
        """How many numbers a state holds."""
        return math.prod(self.state_shape)

    @property
    def points(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def weights(self) -> Array:
        """Each point's weight: zero where it is masked, and 1 on average. A number if all are 1."""
        sizes = self.cell_sizes()
        if sizes is None and self.mask is None:
            return np.array(1.0)
        weights = np.ones(self.shape) if sizes is None else sizes
        weights = weights if self.mask is None else weights * self.mask
        return weights / weights.mean(axis=tuple(range(-self.dimensions, 0)), keepdims=True)

    @cached_property
    def digest(self) -> str:
        """A hash of the points and the mask."""
        digest = hashlib.sha256(self.kind.encode())
        for values in (*self.geometry().values(), self.mask):
            if values is not None:
                digest.update(str(np.shape(values)).encode() + np.asarray(values).tobytes())
        return digest.hexdigest()[:24]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Space) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> tuple[Any, ...]:
        return self.digest, self.channels, self.is_complex

    # The user's arrays

    @property
    def given_shape(self) -> tuple[int, ...]:
        """The shape of a state as the user's functions take it."""
        return self.shape if self.given_channels is None else (self.given_channels, *self.shape)

    def as_given(self, values: Any) -> Any:
        """Real states of any framework, as the user's functions take them."""
        leading = values.shape[: values.ndim - len(self.state_shape)]
        if self.is_complex:
            pairs = values.reshape((*leading, -1, 2, self.points))
            values = pairs[..., 0, :] + 1j * pairs[..., 1, :]
        return values.reshape((*leading, *self.given_shape))

    def from_given(self, values: Any, concatenate: Callable[..., Any] = np.concatenate) -> Any:
        leading = values.shape[: values.ndim - len(self.given_shape)]
        if self.is_complex:
            fields = (values + 0j).reshape((*leading, -1, 1, self.points))
            values = concatenate([fields.real, fields.imag], axis=-2)
        return values.reshape((*leading, *self.state_shape))

    def filled(self, values: Array, masked: Any = 0.0) -> Array:
        """The values, with `masked` at the points that do not count."""
        if self.mask is None:
            return values
        return library_of(values).where(constant_beside(self.mask, values), values, masked)

    def by_channel(self, values: Array) -> Array:
        """Any stack of states, with the shape (…, channels, points)."""
        leading = values.shape[: values.ndim - len(self.state_shape)]
        return values.reshape(*leading, len(self.scale), self.size // len(self.scale))

    def per_channel(self, numbers: Array) -> Array:
        """One number for each channel, in a shape that multiplies states."""
        ones = (1,) * (len(self.state_shape) - 1)
        return numbers.reshape(-1, *ones) if self.channels else numbers.reshape(())

    def as_field(self, numbers: Array, states: Array) -> Array:
        """One number for each channel of each state, in a shape that is added to the states."""
        leading = numbers.shape if self.channels else numbers.shape[:-1]
        ones = (1,) * (states.ndim - len(leading))
        return beside(numbers.reshape(*leading, *ones), states)

    def of_scored(self, numbers: Array) -> Array:
        """From one number for each scored channel to one for each channel, with zeros between."""
        every = np.zeros(len(self.scale), dtype=numbers.dtype)
        every[self.scored] = numbers
        return every

    # Units

    def fitted(self, states: Iterable[States], outputs: Iterable[States] = ()) -> Self:
        """This space with the centre and scale of some stacks. `outputs` add to the scale."""
        own = self._moments(states)
        assert own, "there are no states"
        centre, variance = own
        other = self._copy()
        other.has_scale = np.sqrt(variance) > _ROUNDING * np.abs(centre)
        if after := self._moments(outputs):
            output_mean, output_variance = after
            about_centre = output_variance + (output_mean - centre) ** 2
            other.has_scale |= np.sqrt(about_centre) > _SINGLE_ROUNDING * np.abs(centre)
            variance = (variance + about_centre) / 2
        stand_in = np.where(centre != 0, np.abs(centre), 1.0)
        other.centre = centre
        other.scale = np.where(other.has_scale, np.sqrt(variance), stand_in)
        other.is_fitted = True
        return other

    def _moments(self, stacks: Iterable[States]) -> tuple[Array, Array] | None:
        """Each channel's mean and variance, summed about a first value so that nothing cancels."""
        origin = None
        sums = np.zeros((2, len(self.scale)))
        count = 0
        for stack in stacks:
            stack = stack.reshape(-1, *self.state_shape)
            if origin is None:
                weights = self.by_channel(np.broadcast_to(self.weights, self.state_shape))
                origin = self.by_channel(stack[0])[range(len(weights)), weights.argmax(axis=1)]
            moved = stack - self.per_channel(origin)
            sums += [self.means(moved).sum(axis=0), self.means(moved**2).sum(axis=0)]
            count += len(stack)
        if origin is None:
            return None
        mean, square = sums / count
        return origin + mean, np.maximum(square - mean**2, 0)

    @property
    def scored(self) -> Array:
        """Which channels count. A constant one cannot be weighed against the others."""
        return self.has_scale | ~self.has_scale.any()

    def with_every_channel_scored(self) -> Self:
        other = self._copy()
        other.has_scale = np.ones_like(self.has_scale)
        return other

    @cached_property
    def to_standard(self) -> Array:
        """The factor from a change in the user's units to standard coordinates."""
        return np.sqrt(self.weights) * self.per_channel(self.scored / self.scale)

    @cached_property
    def to_physical(self) -> Array:
        """The inverse of `to_standard`, which is zero at whatever does not count."""
        factor = self.to_standard
        return np.divide(1, factor, out=np.zeros(factor.shape), where=factor > 0)

    def standard(self, changes: Array) -> Array:
        return self.filled(changes) * constant_beside(self.to_standard, changes)

    def physical(self, directions: Array) -> Array:
        return directions * constant_beside(self.to_physical, directions)

    def anomalies(self, states: Array) -> Array:
        """The distance from the centre, in standard coordinates."""
        return self.standard(states - beside(self.per_channel(self.centre), states))

    # Measures of any stack. It may be on a device, and only these numbers then come back.

    def means(self, states: Array) -> Array:
        """Each channel's weighted mean, in the user's units."""
        weighted = self.filled(states) * constant_beside(self.weights, states)
        return to_numpy(self.by_channel(weighted).mean(axis=-1))

    def channel_norms(self, directions: Array) -> Array:
        """The norm of each channel, of values in standard coordinates."""
        return np.sqrt(self.overlaps(directions, directions))

    def overlaps(self, directions: Array, others: Array) -> Array:
        """The inner product in each channel."""
        fields = self.by_channel(directions), self.by_channel(others)
        return to_numpy(library_of(directions).einsum("...p,...p->...", *fields))

    def peaks(self, changes: Array) -> Array:
        """Each channel's largest size at any point, in units of its scale."""
        sizes = abs(self.by_channel(self.filled(changes)))
        return to_numpy(library_of(sizes).amax(sizes, -1)) / self.scale

    def norms(self, directions: Array) -> Array:
        return np.sqrt((self.channel_norms(directions) ** 2).sum(axis=-1))

    @property
    def typical_norm(self) -> float:
        """The norm of one channel of a typical anomaly."""
        return math.sqrt(self.size / len(self.scale))

    def anomaly_norms(self, states: Array) -> Array:
        """What an error in each channel is set against; NaN where only rounding is left of it."""
        sizes = self.channel_norms(self.anomalies(states))
        rounding = _ROUNDING * self.typical_norm * (1 + np.abs(self.centre) / self.scale)
        return np.where(sizes > rounding, sizes, np.nan)

    def anomaly_errors(self, errors: Array, true: Array) -> Array:
        """For each channel, the norm of the error over that of the centred truth."""
        with np.errstate(over="ignore"):
            return self.channel_norms(self.standard(errors)) / self.anomaly_norms(true)

    def plain_norms(self, values: Array) -> Array:
        """Each state's norm without centring, and with each channel in units of its RMS."""
        sizes = self.channel_norms(self.standard(values)) * self.scale / self.rms
        return np.sqrt((sizes**2).sum(axis=-1))

    def relative_errors(self, errors: Array, true: Array) -> Array:
        """The usual relative L² error, which depends on where a channel's zero lies."""
        with np.errstate(over="ignore"):
            zero = _ROUNDING * self.typical_norm
            return ratio(self.plain_norms(errors), self.plain_norms(true), zero)

    @property
    def rms(self) -> Array:
        return np.where(self.has_scale, np.hypot(self.centre, self.scale), self.scale)

    def describe(self, *own: str) -> str:
        """The call that makes this space, for `repr`, with `own` for the points."""
        arguments = list(own)
        if self.given_channels is not None:
            arguments.append(f"channels={self.given_channels}")
        if self.mask is not None:
            arguments.append(f"mask=<{self.mask.sum():,} of {self.mask.size:,} points>")
        return f"{type(self).__name__}({', '.join(arguments)})"


@lru_cache(maxsize=8)
def _basis(space: Space, name: BasisName, modes: int) -> Basis:
    return space._new_basis(name, modes)


@lru_cache(maxsize=2)
def _eigenvectors(space: Space, count: int) -> Array:
    return lowest_eigenvectors(space.edges(), np.broadcast_to(space.weights, space.shape), count)


def _checked_mask(mask: Any, shape: tuple[int, ...], channels: int | None) -> Array | None:
    if mask is None:
        return None
    values = as_numbers(mask, "mask")
    if shape not in (values.shape, values.shape[1:]):
        raise RequestError(f"the mask has the shape {values.shape}, and a field has {shape}")
    masks = values.reshape(-1, *shape)
    if values.shape != shape and channels not in (None, len(masks)):
        raise RequestError(f"there are masks for {len(masks)} channels, and channels is {channels}")
    if not np.isin(values, (0, 1)).all():
        raise RequestError("the mask must be True where a point counts, and False elsewhere")
    if not values.any():
        raise RequestError("the mask leaves no point; it must be True where a point counts")
    if empty := [channel for channel, each in enumerate(masks) if not each.any()]:
        raise RequestError(f"the mask leaves no point in channel {empty[0]}; drop that channel")
    if values.all():
        return None
    return (masks[0] if (masks == masks[0]).all() else masks).astype(bool)


def as_numbers(values: Any, name: str) -> Array:
    """A copy in float64, of a list or of an array of any framework."""
    try:
        numbers = np.array(values.detach().cpu().numpy() if hasattr(values, "detach") else values)
        if numbers.dtype.kind in "biuf" and np.isfinite(numbers).all():
            return numbers.astype(float)
    except (TypeError, ValueError):
        pass
    raise RequestError(f"{name} must be an array of finite numbers")
