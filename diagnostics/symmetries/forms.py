"""Between states, whose channels are real and come first, and the form that a model has them in."""

from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from ...core.space import Space
from ...models.model import Model


def as_the_model_has_it(space: Space, model: Model) -> Space:
    """The space in the model's own form, which may have its channels elsewhere than the data."""
    wrapper = getattr(model, "wrapper", None)
    is_last = wrapper.declared.channels_last if wrapper else None
    if is_last is None:
        is_last = space.form.channels_last
    form = replace(space.form, channels_last=is_last and space.has_channel_axis)
    return space.with_form(form, space.names)


def as_states(space: Space, value: Any, leading: tuple[int, ...], library: ModuleType = np) -> Any:
    """With the shape (*leading, *state)."""
    given = space.form.from_function(value, leading, space.given_shape, library)
    return space.from_given(given, library.concatenate)


def in_its_form(space: Space, states: Any, library: ModuleType = np) -> Any:
    return space.form.for_function(space.as_given(states), space.given_shape, library)
