"""How users describe their own models and solvers."""

import inspect
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeAlias

from pydantic import ConfigDict, Field, ValidationError

from ...core.grid import Grid
from ...core.space import Space
from ...errors import RequestError
from ..architectures import MAX_DEMOS
from ..onnx_graph import OnnxGraph, is_onnx_path, read_onnx
from ..task import MIN_POINTS, Task
from .onnx_function import OnnxFunction
from .parallel import unwrapped

Arrays: TypeAlias = Literal["torch", "numpy", "jax"]

MAX_HISTORY = 32


class Declaration(Task):
    """What a user may say of a model. Whatever is left out is found by trial or left open."""

    model_config = ConfigDict(extra="forbid")

    name: str | None = None
    max_demos: int = Field(MAX_DEMOS, ge=1, le=MAX_DEMOS)
    history: int | None = Field(None, ge=1, le=MAX_HISTORY)
    predicts: int | None = Field(None, ge=1, le=MAX_HISTORY)
    dtype: Literal["float64", "float32", "float16", "bfloat16"] | None = None
    arrays: Arrays | None = None


class ContextModel:
    """An in-context model: a callable `(demo_u, demo_v, query)`, with what is known of it.

    Args:
        function: Takes two stacks of demos and one state, and returns the next state.
        name: Its label in reports.
        equation: The one equation that it is made for.
        n: Its grid: the number of points, or one number for each axis.
        length: The size of the domain that it was trained on.
        channels: How many fields the first axis of a state holds.
        horizon: The time that one step advances. It is 0 for a map that is not a step in time.
        trained_range: The lowest and highest η that it was trained on.
        bandwidth: The last mode in its training states.
        max_demos: The most demos that it holds.
        dtype: The precision of its input. It is found by trial if left out.
        arrays: `torch`, `numpy` or `jax`. It is found by trial if left out.
        space: The `Grid`, `Mesh` or `Sphere` of its states, or a dict with one for each input.
        output_space: That of its output, if it is another.

    Example:
        >>> tangentscope.audit("burgers", model=ContextModel(my_icon, n=128, horizon=0.1))
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        equation: str | None = None,
        n: int | tuple[int, ...] | None = None,
        length: float | tuple[float, ...] | None = None,
        channels: int | None = None,
        horizon: float | None = None,
        trained_range: tuple[float, float] | None = None,
        bandwidth: int | None = None,
        max_demos: int = MAX_DEMOS,
        dtype: Any = None,
        arrays: Arrays | None = None,
        space: Space | Mapping[str, Space] | None = None,
        output_space: Space | None = None,
        **others: Any,
    ) -> None:
        given = {key: value for key, value in locals().items() if key in Declaration.model_fields}
        if not callable(function):
            raise RequestError(
                f"{type(self).__name__} needs a callable, got {function!r:.80}{wrap_hint(function)}"
            )
        if (others.get("history") or others.get("predicts")) and not isinstance(
            self, FixedOperator
        ):
            raise RequestError("only a FixedOperator takes a history, or predicts several frames")
        self.space, self.output_space = space, output_space
        given |= _of_its_space(space, output_space, given)
        given["dtype"] = dtype and getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
        try:
            self.declared = Declaration(**given, **others)
        except ValidationError as error:
            raise RequestError.of(error, Declaration.model_fields) from None
        self.function = function

    def __call__(self, /, *arguments: Any, **inputs: Any) -> Any:
        return self.function(*arguments, **inputs)


class FixedOperator(ContextModel):
    """A model with no prompt, or a solver: `f(u)`, or `f(u, eta)` if it is told the parameter.

    Args:
        function: Takes one state and returns the next, in torch, JAX or NumPy. It may also be
            the path of an ONNX file.
        takes_eta: Whether it is told η. By default it is if its second argument has no default
            or is named `eta`.
        history: For a model that takes this many frames, oldest first on a new first axis.
        predicts: For a model that returns this many frames at once, on a new first axis.
        **declared: What is known of it: the keywords of `ContextModel`, such as `name`, `n`,
            `length` and `horizon`.

    Example:
        >>> model = FixedOperator(lambda u: fno(u[None, None])[0, 0], name="fno", horizon=0.1)
    """

    def __init__(
        self,
        function: Callable[..., Any] | str | os.PathLike[str],
        *,
        takes_eta: bool | None = None,
        history: int | None = None,
        predicts: int | None = None,
        **declared: Any,
    ) -> None:
        if isinstance(function, str | os.PathLike):
            function = _onnx_function(Path(function).expanduser())
        if isinstance(function, OnnxFunction):
            has_frames = bool(history or predicts)
            declared = _with_facts_of(function.graph, declared, has_frames=has_frames)
        super().__init__(function, history=history, predicts=predicts, **declared)
        self.takes_eta = asks_for_eta(function) if takes_eta is None else takes_eta


def _onnx_function(path: Path) -> OnnxFunction:
    if not is_onnx_path(path):
        raise RequestError(
            f"FixedOperator needs a callable or the path of an ONNX file, got {str(path)!r:.80}"
        )
    return OnnxFunction(read_onnx(path))


def _with_facts_of(
    graph: OnnxGraph, declared: dict[str, Any], *, has_frames: bool
) -> dict[str, Any]:
    """What the user says of a state's axes replaces all that the graph's shapes suggest."""
    declared = {name: value for name, value in declared.items() if value is not None}
    facts = {"name": Path(graph.label).stem, "arrays": "numpy", "dtype": graph.inputs[0].dtype}
    if has_frames or declared.keys() & {"n", "channels", "space"}:
        return facts | declared
    return facts | graph.task.model_dump(exclude_none=True) | declared


def wrap_hint(item: Any) -> str:
    """The remedy for an object that holds a model and cannot be called."""
    if hasattr(item, "get_inputs") and hasattr(item, "run"):
        return "; for ONNX, give the path of its file"
    if isinstance(item, dict):
        return "; for a state dict, build the model and call `load_weights(model, weights)` first"
    return ""


def _of_its_space(space: Any, output_space: Any, given: dict[str, Any]) -> dict[str, Any]:
    """The fields of a declaration that its space implies."""
    named = space.values() if isinstance(space, Mapping) else [space]
    for each in (*named, output_space):
        if not isinstance(each, Space | None):
            raise RequestError(f"a space is a Grid, a Mesh or a Sphere, got {each!r:.60}")
    if not isinstance(space, Space) or min(space.shape) < MIN_POINTS:
        return {}
    implied = {"n": space.shape, "channels": space.given_channels or given["channels"]}
    return implied | (
        {"length": given["length"] or space.length} if isinstance(space, Grid) else {}
    )


def as_declared(model: Any) -> Any:
    """A bare function or module is a FixedOperator, unless it has the arguments of a prompt."""
    if isinstance(model, ContextModel) or not callable(model):
        return model
    required = [name for name, has_default in arguments_of(model) if not has_default]
    return ContextModel(model) if len(required) == 3 else FixedOperator(model)


def asks_for_eta(function: Callable[..., Any]) -> bool:
    named = arguments_of(function)
    return len(named) > 1 and (not named[1][1] or named[1][0] == "eta")


def arguments_of(function: Callable[..., Any], *, keywords: bool = False) -> list[tuple[str, bool]]:
    """The name of each argument that can go by position, and whether it has a default."""
    function = unwrapped(function)
    if isinstance(function, OnnxFunction):
        return [(port.name, False) for port in function.graph.inputs]
    forward = getattr(function, "forward", function)
    if schema := getattr(forward, "schema", None):  # TorchScript has no Python signature
        return [(a.name, a.has_default_value()) for a in schema.arguments if a.name != "self"]
    try:
        parameters = inspect.signature(forward).parameters.values()
    except (ValueError, TypeError):
        return []
    return [
        (p.name, p.default is not p.empty)
        for p in parameters
        if p.kind <= p.POSITIONAL_OR_KEYWORD or (keywords and p.kind == p.KEYWORD_ONLY)
    ]
