"""The keyword arguments that most public functions share, and the types of what they take."""

import inspect
import os
import textwrap
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, TypeVar, get_args

from numpy.typing import ArrayLike

from ..core.arrays import Eta
from ..core.basis import BasisName
from ..core.space import Space
from ..formats.runs import Runs
from ..formats.state import BaseState
from ..models.model import Model
from ..models.prompts import CorruptionKind
from .keyword_docs import KEYWORD_DOCS
from .references.reference import Reference

if TYPE_CHECKING:
    import torch

F = TypeVar("F", bound=Callable[..., Any])

FilePath: TypeAlias = str | os.PathLike[str]
# A function or module, a `FixedOperator` or `ContextModel`, a model's name, or a model's file.
ModelLike: TypeAlias = Callable[..., Any] | FilePath | Model
# A solver of one state, or a reference or its file.
TruthLike: TypeAlias = Callable[..., Any] | FilePath | Model | Reference
# An array of NumPy, torch or JAX, what `read_states` returns, or the id of a stored array.
StatesLike: TypeAlias = ArrayLike | BaseState | str
# An array of shape (runs, frames, *state), what `read_runs` returns, or a file of runs.
DataLike: TypeAlias = ArrayLike | Runs | FilePath
Bounds: TypeAlias = tuple[float | None, float | None]
OnProgress: TypeAlias = Callable[[int, int], None]


class ProblemKeywords(TypedDict, total=False):
    """What defines a problem. `keyword_docs.py` says what each one means."""

    equation: str | None
    truth: TruthLike | None
    data: DataLike | Mapping[str, ArrayLike | Runs] | None
    states: StatesLike | Mapping[str, StatesLike] | int | None
    base: StatesLike | Mapping[str, StatesLike] | None
    inputs: StatesLike | Mapping[str, StatesLike] | None
    outputs: StatesLike | Mapping[str, StatesLike] | None
    space: Space | Mapping[str, Space] | Sequence[Space] | None
    output_space: Space | Sequence[Space] | None
    channels: int | None
    horizon: float | None
    length: float | Sequence[float] | None
    n: int | Sequence[int] | None
    endpoint: bool | None
    variable: str | Sequence[str] | None
    layout: str | None
    channels_last: bool | None
    channel_names: Sequence[str] | None
    as_dict: bool | None
    dimensions: int | None
    eta: Eta | None
    c: float | None
    eps: float | None
    nu: float | None
    z: Sequence[float] | None
    basis: BasisName | None
    modes: int | None
    max_mode: int | None
    bandwidth: int | None
    base_seed: int | None
    device: "str | torch.device | None"
    workers: int | None
    executor: Executor | None


class Keywords(ProblemKeywords, total=False):
    """Those of a problem, how a model is prompted and called, and which case is shown."""

    prompt: tuple[ArrayLike, ArrayLike] | None
    demos: int | None
    contexts: int | None
    seed: int | None
    corruption: float | None
    corruption_kind: CorruptionKind | None
    layers: int | None
    preconditioner: Literal["learned", "mean", "jacobi"] | None
    ridge: float | None
    tests: int | None
    noise_on: Literal["source", "solution"] | None
    varied: str | None
    shown: int | None
    model_workers: int | None
    model_executor: Executor | None


class CardKeywords(Keywords, total=False):
    """All that `assess` takes."""

    steps: int | None
    free_steps: int | None
    threshold: float | None
    members: int | None
    bounds: Bounds | Mapping[int | str, Bounds] | None
    stationary: bool | None
    noise: float | Mapping[int | str, float] | None
    quantities: Mapping[str, Callable[..., Any]] | None


class TrainingKeywords(CardKeywords, total=False):
    """All that an audit during training takes."""

    history: int | None
    predicts: int | None
    on_progress: OnProgress | None


CARD_ONLY = CardKeywords.__annotations__.keys() - Keywords.__annotations__.keys()
# These say where a model's calls are made, and change no result.
MODEL_CALLS = {"model_workers", "model_executor"}


def spelled_out(function: F) -> F:
    """List the keywords of `**keywords: Unpack[…]` in a function's signature and its docstring.

    Type checkers read `Unpack` themselves. This is for `help`, notebooks and the manual. For a
    class, it is about the constructor.
    """
    callee: Any = vars(function)["__init__"] if isinstance(function, type) else function
    signature = inspect.signature(callee)
    *own, rest = signature.parameters.values()
    (keywords,) = get_args(rest.annotation)
    shared = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in keywords.__annotations__.items()
    ]
    # The last one still takes a registered equation's parameter under its own name.
    parameters = [*own, *shared, rest.replace(annotation=float)]
    callee.__signature__ = signature.replace(parameters=parameters)

    text = inspect.cleandoc(function.__doc__ or "")
    missing = [KEYWORD_DOCS[each.name] for each in shared if f"\n    {each.name}: " not in text]
    entries = "".join(textwrap.indent(entry, "    ") + "\n" for entry in missing)
    function.__doc__ = text.replace("    **keywords: ", f"{entries}    **keywords: ")
    return function
