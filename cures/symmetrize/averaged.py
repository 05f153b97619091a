"""A user's model, averaged over some transforms. It is called as the model is."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...core.space import Space
from ...core.state_form import StateForm
from ...core.tensors import to_device
from ...diagnostics.symmetries.pairs import POSITIONAL, Pairs
from ...diagnostics.symmetries.transforms import Action, Transform
from ...models.external.native import Native
from ...models.external.wrappers import ContextModel, FixedOperator
from ..wrapping import ForwardLikeTheModel, argument_names, check_shape, signature_of


@dataclass(frozen=True)
class Layout:
    """One argument or the output, as the model takes or returns it."""

    shape: tuple[int, ...]
    form: StateForm
    channels: int
    points: int
    is_complex: bool

    @classmethod
    def of(cls, space: Space) -> "Layout":
        return cls(space.given_shape, space.form, len(space.scale), space.points, space.is_complex)

    def transformed(self, value: Native, actions: Action, number: int) -> Native:
        """Under one of the stacked `actions`, which may be in NumPy or in torch."""
        form = self.form
        if form.fields:
            shapes = form.field_shapes(self.shape)
            for name, shape in shapes.items():
                check_shape(value[name].shape, shape, 1, "symmetrize")
            entries = self._moved(value, _library_of(value[form.fields[0].name]), actions, number)
            return {**value, **{name: entries[name].reshape(value[name].shape) for name in shapes}}
        array = value if hasattr(value, "reshape") else np.asarray(value, float)
        check_shape(array.shape, form.array_shape(self.shape), 1, "symmetrize")
        return self._moved(array, _library_of(array), actions, number).reshape(array.shape)

    def _moved(self, value: Native, library: Any, actions: Action, number: int) -> Native:
        fields = self.form.from_function(value, (-1,), self.shape, library)
        if self.is_complex:
            fields = (fields + 0j).reshape((-1, 1, self.points))
            fields = library.concatenate([fields.real, fields.imag], axis=1)
        fields = fields.reshape((-1, self.channels, self.points))
        moved = actions.converted(lambda table: _like(table[number], fields))(fields)
        if self.is_complex:
            pairs = moved.reshape((-1, 2, self.points))
            moved = pairs[:, 0] + 1j * pairs[:, 1]
        return self.form.for_function(moved.reshape((-1, *self.shape)), self.shape, library)


def _library_of(array: Native) -> Any:
    return torch if torch.is_tensor(array) else array.__array_namespace__()


def _like(table: Native, values: Native) -> Native:
    """A table as an array that goes with `values`. Indices stay integers."""
    are_floats = "float" in str(table.dtype) and "float" in str(values.dtype)
    if torch.is_tensor(values):
        tensor = table if torch.is_tensor(table) else torch.from_numpy(table)
        return tensor.to(values.device, values.dtype if are_floats else None)
    array = table.cpu().numpy() if torch.is_tensor(table) else table
    return array.astype(values.dtype) if are_floats else array


@dataclass(frozen=True)
class Averaging:
    """The mean over g of g⁻¹ model(g u).

    Attributes:
        layouts: Of the arguments that are transformed, and last of the output.
        positions: Where each of those arguments stands, if it is given by position.
        keywords: The name under which it may be given instead.
    """

    layouts: tuple[Layout, ...]
    positions: tuple[int | None, ...]
    keywords: tuple[str | None, ...]

    def __call__(
        self,
        model: Callable[..., Any],
        actions: Sequence[Action],
        arguments: Sequence[Any],
        keywords: Mapping[str, Any],
    ) -> Native:
        """`actions` go with the layouts. Each has one row for each term of the mean."""
        outputs = []
        for number in range(len(actions[-1].channels)):
            moved, named = list(arguments), dict(keywords)
            for layout, action, position, keyword in zip(
                self.layouts, actions, self.positions, self.keywords, strict=False
            ):
                transformed = partial(layout.transformed, actions=action, number=number)
                if position is not None and position < len(moved):
                    moved[position] = transformed(moved[position])
                elif keyword in named:
                    named[keyword] = transformed(named[keyword])
            output = model(*moved, **named)
            outputs.append(self.layouts[-1].transformed(output, actions[-1], number))
        if self.layouts[-1].form.fields:
            names = [field.name for field in self.layouts[-1].form.fields]
            return {name: sum(each[name] for each in outputs) / len(outputs) for name in names}
        return sum(outputs) / len(outputs)


class Tables(nn.Module):
    """The actions on one array, as buffers."""

    channels: Tensor
    signs: Tensor
    offsets: Tensor

    def __init__(self, actions: Action) -> None:
        super().__init__()
        self._places = [f"places_{axis}" for axis in range(len(actions.places))]
        tables = [actions.channels, actions.signs, actions.offsets, *actions.places]
        for name, table in zip(
            ["channels", "signs", "offsets", *self._places], tables, strict=True
        ):
            self.register_buffer(name, torch.tensor(table))

    def actions(self) -> Action:
        places = tuple(getattr(self, name) for name in self._places)
        return Action(self.channels, self.signs, self.offsets, places)


class Symmetrized(nn.Module):
    """It holds the user's module as `model`, and so shares its weights."""

    is_symmetrized = True
    forward = ForwardLikeTheModel()

    def __init__(self, model: nn.Module, averaging: Averaging, actions: Sequence[Action]) -> None:
        super().__init__()
        self.model, self.averaging = model, averaging
        self.symmetries = nn.ModuleList(map(Tables, actions))
        tensors = (*model.parameters(), *model.buffers())
        if weights := [each for each in tensors if each.is_floating_point()]:
            largest = max(weights, key=torch.numel)
            self.symmetries.to(largest.device, torch.promote_types(largest.dtype, torch.float32))
        self.training = getattr(model, "training", False)
        self.symmetries.train(self.training)
        self.__name__ = f"{type(model).__name__}_symmetrized"

    def step(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Tensor:
        actions = [Tables.actions(each) for each in self.symmetries]  # type: ignore[arg-type]
        return self.averaging(self.model, actions, arguments, keywords)


class SymmetrizedFunction:
    """The same for a function, in torch, JAX or NumPy."""

    is_symmetrized = True

    def __init__(
        self, model: Callable[..., Any], averaging: Averaging, actions: Sequence[Action]
    ) -> None:
        self.model, self.averaging, self.actions = model, averaging, actions
        self.__name__ = f"{getattr(model, '__name__', 'model').strip('<>')}_symmetrized"
        self._sent: dict[torch.device, list[Action]] = {}

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Native:
        tensor = next(filter(torch.is_tensor, (*arguments, *keywords.values())), None)
        actions = self.actions
        if tensor is not None and tensor.device.type != "cpu":
            actions = self._actions_on(tensor.device)
        return self.averaging(self.model, actions, arguments, keywords)

    def _actions_on(self, device: torch.device) -> list[Action]:
        if device not in self._sent:
            # Autograd would refuse a tensor that was first made in inference mode.
            with torch.inference_mode(False):
                send = partial(to_device, device=device)
                self._sent[device] = [each.converted(send) for each in self.actions]
        return self._sent[device]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_sent": {}}

    @property
    def __signature__(self) -> inspect.Signature | None:
        return signature_of(self.model)


def averaged(wrapper: ContextModel, transforms: Sequence[Transform], pairs: Pairs) -> ContextModel:
    """With the same declarations, over the identity and these transforms. A module stays one."""
    terms = [transforms[0].then(transforms[0].inverse()), *transforms]
    changed = {name for each in transforms for name in (*each.fields, *each.channels)}
    # Even an argument that stays as it is gets copied, since the model may write into its state.
    names = [name for name in pairs.arguments if name in changed or name == pairs.first]
    actions = [_stacked(terms, name, pairs.spaces[name]) for name in names]
    inverses = [each.inverse() for each in terms]
    actions.append(_stacked(inverses, pairs.output, pairs.spaces[pairs.output]))
    declared = argument_names(wrapper.function)
    # An in-context model takes its two stacks of demos first.
    places = {name: place for place, name in enumerate(declared)}
    places[POSITIONAL] = 0 if isinstance(wrapper, FixedOperator) else 2
    averaging = Averaging(
        layouts=tuple(Layout.of(pairs.spaces[name]) for name in (*names, pairs.output)),
        positions=tuple(places.get(name) for name in names),
        keywords=tuple(name or dict(enumerate(declared)).get(places[name]) for name in names),
    )
    other = copy.copy(wrapper)
    if isinstance(wrapper.function, nn.Module):
        other.function = Symmetrized(wrapper.function, averaging, actions)
    else:
        other.function = SymmetrizedFunction(wrapper.function, averaging, actions)
    return other


def _stacked(transforms: Sequence[Transform], name: str, space: Space) -> Action:
    channels, signs, offsets, places = zip(
        *(each.action(name, space) for each in transforms), strict=True
    )
    by_axis = tuple(np.stack(tables) for tables in zip(*places, strict=True))
    return Action(np.stack(channels), np.stack(signs), np.stack(offsets), by_axis)
