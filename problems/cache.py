"""What the truth has already answered, so that no model has to ask for it again."""

import hashlib
from collections.abc import Hashable
from functools import cached_property
from typing import Any

from ..core.arrays import Array, States
from ..core.operator import Tangent

# 128 MiB in float64.
_KEPT_VALUES = 2**24


class Cache:
    """Values by key. Once it holds `room` numbers it takes no more, so the first ones stay."""

    def __init__(self, room: int = _KEPT_VALUES) -> None:
        self._room = room
        self._kept: dict[Hashable, Any] = {}

    def get(self, key: Hashable) -> Any:
        return self._kept.get(key)

    def put(self, key: Hashable, value: Any, size: int) -> None:
        if size <= self._room:
            self._kept[key] = value
            self._room -= size


def digest_of(values: Array) -> bytes:
    return hashlib.sha256(values.tobytes()).digest()


class KeptTangent(Tangent):
    """A tangent that keeps its responses, since every audit pushes the same directions."""

    def __init__(self, tangent: Tangent, cache: Cache) -> None:
        super().__init__(tangent.output, tangent.derivation, tangent.input_shape)
        self._tangent, self._cache = tangent, cache

    def apply(self, directions: States) -> States:
        key = self._tangent, digest_of(directions)
        responses: States | None = self._cache.get(key)
        if responses is None:
            responses = self._tangent.push(directions)
            self._cache.put(key, responses, responses.size)
        return responses

    def apply_transpose(self, directions: States) -> States | None:
        return self._tangent.apply_transpose(directions)

    @cached_property
    def for_growth(self) -> Tangent:
        return KeptTangent(self._tangent.for_growth, self._cache)

    def matrix(self) -> Array:
        return self._tangent.dense()
