"""How users describe their own models and solvers."""

import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, Literal, Never, TypeAlias

from pydantic import ConfigDict, Field, ValidationError

from ...core.grid import Grid
from ...core.space import Space
from ...errors import RequestError
from ..architectures import MAX_DEMOS
from ..onnx_graph import is_onnx_path, read_onnx
from ..task import MIN_POINTS, Task
from .arguments import arguments_of, asks_for_eta
from .native import Arrays
from .onnx_function import OnnxFunction

# A user's model or solver, of whose arguments and output nothing is known yet.
Function: TypeAlias = Callable[..., Any]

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
    channels_last: bool | None = None
    hidden: bool = False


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
        channels_last: Whether it takes and returns its channels on the last axis. By default the
            problem says so.
        space: The `Grid`, `Mesh` or `Sphere` of its states, or a dict with one for each input.
        output_space: The space of its output, if it is another.

    Example:
        >>> def add_mean_change(demo_u, demo_v, query):
        ...     return query + (demo_v - demo_u).mean(0)
        >>> model = ts.ContextModel(add_mean_change, name="baseline", max_demos=3)
        >>> ts.audit(model, truth=solver, states=states).model.name
        'baseline'
    """

    def __init__(
        self,
        function: Function,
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
        dtype: object = None,
        arrays: Arrays | None = None,
        channels_last: bool | None = None,
        space: Space | Mapping[str, Space] | None = None,
        output_space: Space | None = None,
        **unknown: Never,
    ) -> None:
        if not callable(function):
            raise RequestError(
                f"{type(self).__name__} needs a callable, got {function!r:.80}{wrap_hint(function)}"
            )
        if unknown.keys() & {"history", "predicts", "hidden"}:
            raise RequestError(
                "only a FixedOperator takes a history or a hidden state, or predicts several frames"
            )
        _check_spaces(space, output_space)
        if isinstance(space, Space) and min(space.shape) >= MIN_POINTS:
            n = space.shape
            channels = space.given_channels or channels
            if isinstance(space, Grid):
                length = length or space.length
        if dtype is not None:
            dtype = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
        self.function = function
        self.space = space
        self.output_space = output_space
        self.declared = _declaration(
            name=name,
            equation=equation,
            n=n,
            length=length,
            channels=channels,
            horizon=horizon,
            trained_range=trained_range,
            bandwidth=bandwidth,
            max_demos=max_demos,
            dtype=dtype,
            arrays=arrays,
            channels_last=channels_last,
            **unknown,
        )

    def __call__(self, /, *arguments: Any, **inputs: Any) -> Any:
        return self.function(*arguments, **inputs)

    def arguments(self, *, keywords: bool = False) -> list[tuple[str, bool]]:
        """The function's `arguments_of`, without a hidden state."""
        arguments = arguments_of(self.function, keywords=keywords)
        if self.declared.hidden:
            del arguments[1:2]
        return arguments


class FixedOperator(ContextModel):
    """A model with no prompt, or a solver: `f(u)`, or `f(u, eta)` if it takes the parameter.

    Args:
        function: Takes one state and returns the next, in torch, JAX or NumPy. It may also be
            the path of an ONNX file.
        takes_eta: Whether it takes η. By default it does if its second argument has no default
            or is named `eta`.
        history: For a model that takes this many frames, oldest first on a new first axis.
        predicts: For a model that returns this many frames at once, on a new first axis.
        hidden: For a model with a memory, which is called as `u, h = function(u, h)`. `h` is None
            at the start of a run, and then any tree of arrays. η and named inputs come after it.
        name: Its label in reports.
        equation: The one equation that it is made for.
        n: Its grid: the number of points, or one number for each axis.
        length: The size of the domain that it was trained on.
        channels: How many fields the first axis of a state holds.
        horizon: The time that one step advances. It is 0 for a map that is not a step in time.
        trained_range: The lowest and highest η that it was trained on.
        bandwidth: The last mode in its training states.
        max_demos: The most demos that a request may name, as when it is compared with an
            in-context model.
        dtype: The precision of its input. It is found by trial if left out.
        arrays: `torch`, `numpy` or `jax`. It is found by trial if left out.
        channels_last: Whether it takes and returns its channels on the last axis. By default the
            problem says so.
        space: The `Grid`, `Mesh` or `Sphere` of its states, or a dict with one for each input.
        output_space: The space of its output, if it is another.

    Notes:
        Many states go through the function at once, by its own batch axis or by `vmap`, if a trial
        shows that this gives the outputs of single calls. A module that wants a batch axis or a
        channel axis gets them. Automatic derivatives are checked against finite differences at the
        first two states and at every 16th.

        - Fused attention runs on torch's plain kernel, and a JAX `custom_vjp` is differentiated by
          its own rule. A function under `no_grad`, or behind `nnx.jit`, may need finite
          differences.
        - A traced, scripted or exported module is audited like the module, unless its batch
          normalisation was frozen in train mode. A Flax call that forces its statistics to update
          is refused too.
        - Half precision gives the finding `low_precision`, and noise in eval mode gives
          `nondeterministic`. A solver whose noise no seed reaches is refused.
        - A function may reuse its output array, cache things, make its weights at its first call,
          or start an iteration from its last solution if that moves the output by under 0.1% of one
          step's change.
        - A torch or Flax module gets back its mode, weights, buffers and attributes afterwards. The
          variables of any other object are not put back.
        - An exception, NaN or a wrong shape raises `ModelError`. Axes of length 1 are dropped.

        With `history`, the spectral radius is that of the map from all the frames to the next ones,
        which catches the spurious roots of a multistep scheme. With `predicts`, a step of a run is
        still one frame, and the worst frame gives the errors.

    Example:
        >>> model = ts.FixedOperator(net, name="small", horizon=0.1)
        >>> ts.audit(model, data=runs).model.name
        'small'
    """

    def __init__(
        self,
        function: Function | str | os.PathLike[str],
        *,
        takes_eta: bool | None = None,
        history: int | None = None,
        predicts: int | None = None,
        hidden: bool = False,
        name: str | None = None,
        equation: str | None = None,
        n: int | tuple[int, ...] | None = None,
        length: float | tuple[float, ...] | None = None,
        channels: int | None = None,
        horizon: float | None = None,
        trained_range: tuple[float, float] | None = None,
        bandwidth: int | None = None,
        max_demos: int = MAX_DEMOS,
        dtype: object = None,
        arrays: Arrays | None = None,
        channels_last: bool | None = None,
        space: Space | Mapping[str, Space] | None = None,
        output_space: Space | None = None,
        **unknown: Never,
    ) -> None:
        if isinstance(function, str | os.PathLike):
            function = _onnx_function(Path(function).expanduser())
        if isinstance(function, OnnxFunction):
            graph = function.graph
            name = name or Path(graph.label).stem
            dtype = dtype or graph.inputs[0].dtype
            arrays = "numpy"
            # What the user says of a state's axes replaces all that the graph's shapes suggest.
            if not (history or predicts or n or channels or channels_last or space):
                n, channels = graph.task.n, graph.task.channels
        super().__init__(
            function,
            name=name,
            equation=equation,
            n=n,
            length=length,
            channels=channels,
            horizon=horizon,
            trained_range=trained_range,
            bandwidth=bandwidth,
            max_demos=max_demos,
            dtype=dtype,
            arrays=arrays,
            channels_last=channels_last,
            space=space,
            output_space=output_space,
            **unknown,
        )
        in_time = {"history": history, "predicts": predicts, "hidden": hidden}
        self.declared = _declaration(**dict(self.declared) | in_time)
        if hidden and (history or predicts):
            raise RequestError(
                "a model with a hidden state takes one frame and returns one; leave out `history` "
                "and `predicts`, and keep any further frames in the hidden state"
            )
        if hidden and isinstance(function, OnnxFunction):
            raise RequestError("an ONNX file has one output here, so it returns no hidden state")
        self.takes_eta = asks_for_eta(self.arguments()) if takes_eta is None else takes_eta


def _declaration(**fields: object) -> Declaration:
    try:
        return Declaration.model_validate(fields)
    except ValidationError as error:
        raise RequestError.of(error, Declaration.model_fields) from None


def _onnx_function(path: Path) -> OnnxFunction:
    if not is_onnx_path(path):
        raise RequestError(
            f"FixedOperator needs a callable or the path of an ONNX file, got {str(path)!r:.80}"
        )
    return OnnxFunction(read_onnx(path))


def wrap_hint(item: object) -> str:
    """The remedy for an object that holds a model and cannot be called."""
    if hasattr(item, "get_inputs") and hasattr(item, "run"):
        return "; for ONNX, give the path of its file"
    if isinstance(item, dict):
        return "; for a state dict, build the model and call `load_weights(model, weights)` first"
    return ""


def _check_spaces(space: object, output_space: object) -> None:
    spaces = space.values() if isinstance(space, Mapping) else [space]
    for each in (*spaces, output_space):
        if not isinstance(each, Space | None):
            raise RequestError(f"a space is a Grid, a Mesh or a Sphere, got {each!r:.60}")


def as_declared(model: Function, inputs: Collection[str] = ()) -> ContextModel:
    """What a bare callable is, everywhere: a FixedOperator, unless it has a prompt's arguments.

    Those are three required arguments, none of which is one of the named `inputs`.
    """
    if isinstance(model, ContextModel):
        return model
    required = [name for name, has_default in arguments_of(model) if not has_default]
    takes_a_prompt = len(required) == 3 and not any(name in inputs for name in required)
    return ContextModel(model) if takes_a_prompt else FixedOperator(model)
