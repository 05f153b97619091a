"""From a name, a path or an object to a model that can be audited."""

import copy
import hashlib
import os
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch

from ..core.arrays import State
from ..core.device import choose_device, is_on
from ..core.space import Space
from ..errors import CheckpointError, RequestError
from ..solvers.registry import get_equation
from ..storage import claimed, write_atomically
from . import catalog, onnx_graph
from .architectures import PAPER_PAIRS
from .checkpoint import load_checkpoint, restore_network, save_checkpoint
from .external.arguments import arguments_of, takes_any_keyword
from .external.inspection import weights_digest
from .external.model import ExternalModel
from .external.onnx_function import OnnxFunction
from .external.parallel import refuse_sharded
from .external.wrappers import ContextModel, FixedOperator, as_declared, wrap_hint
from .header import FOREIGN, Header, for_changed_weights, read_header
from .metadata import ModelMetadata
from .model import Model
from .networks.flax import read_flax
from .networks.model import NetworkModel
from .networks.network import Network
from .onnx_graph import is_onnx_path, read_onnx
from .task import TrainedTask

MODELS_KEPT_LOADED = 8

# A Flax file says nothing of its task but that it is one of the paper's, all on 100 points.
_FLAX_TASK = TrainedTask(equation="", n=100, horizon=0, trained_range=(0, 0), bandwidth=1)
_NOT_IN_FLAX = dict.fromkeys(["equation", "horizon", "trained_range", "bandwidth"])


def load_model(source: str | os.PathLike[str]) -> Network:
    """Load a bundled or trained model as a torch module, on the CPU.

    Args:
        source: A name from `tangentscope models`, or the path of a safetensors checkpoint or
            of one of the paper's Flax files.

    Returns:
        A module that is called as `model(demo_u, demo_v, query)`, with two stacks of states and
        one state.

    Example:
        >>> model = ts.load_model("burgers")
        >>> demo_u, demo_v = torch.zeros(2, 5, 100)
        >>> model(demo_u, demo_v, torch.zeros(100)).shape
        torch.Size([100])
    """
    path = _path_of(source)
    if is_onnx_path(path):
        raise CheckpointError(
            f"{path.name} is an ONNX model, which has no torch module; give its path as the "
            "model, or `FixedOperator(path)` for a function of NumPy arrays"
        )
    if _is_flax(path):
        header, network = _restore_flax(path, _FLAX_TASK)
        metadata = ModelMetadata.of_checkpoint(path.stem, _file_digest(path), "user", header)
        metadata = metadata.model_copy(update=_NOT_IN_FLAX)
    else:
        metadata = catalog.metadata_of_file(path)
        _, network = load_checkpoint(path)
        if catalog.metadata_of_file(path) != metadata:  # replaced between the two reads
            return load_model(path)
    network.origin = (metadata, weights_digest([network]))
    return network


def import_checkpoint(
    file: Path, name: str, equation: str | None, bandwidth: int | None, *, force: bool
) -> Path:
    """Copy an ONNX file, a checkpoint of ours or a Flax file of the paper's into the catalog."""
    if is_onnx_path(file):
        return _import_onnx(file, name, force=force)
    with claimed(catalog.user_path(name), force) as destination:
        if file.suffix == catalog.SUFFIX or file.suffix in FOREIGN:
            load_model(file)
            own = read_header(file).task.equation
            if equation and get_equation(equation).name != own:
                raise RequestError(f"{file.name} is a model of {own}, not {equation}")
            write_atomically(destination, file.read_bytes())
        elif equation is None:
            raise RequestError(
                "a Flax checkpoint does not name its equation; give it as `equation` (--equation)"
            )
        else:
            task = TrainedTask.standard(get_equation(equation), bandwidth=bandwidth)
            import_flax(file, task, destination)
    return destination


def _import_onnx(file: Path, name: str, *, force: bool) -> Path:
    """The file may be an upload, so it gets to name no other file."""
    with claimed(catalog.user_path(name, onnx_graph.SUFFIX), force) as destination:
        graph = read_onnx(file, external_data=False)
        OnnxFunction(graph)  # only onnxruntime can tell that the nodes fit together
        assert isinstance(graph.source, bytes)
        write_atomically(destination, graph.source)
    return destination


def import_flax(path: Path, task: TrainedTask, destination: Path) -> None:
    save_checkpoint(destination, *_restore_flax(path, task))


def model_of(model: Any, device: str = "auto", inputs: Collection[str] = ()) -> Model:
    """The model that a name, a path, a loaded network or a user's callable stands for.

    `inputs` has the names of the problem's named inputs, which tell what a bare callable is.
    """
    if isinstance(model, Model):
        return model
    if isinstance(model, str | os.PathLike):
        path = _path_of(model)
        if is_onnx_path(path):
            return _onnx_model(path)
        identity = _file_digest(path) if _is_flax(path) else catalog.metadata_of_file(path).sha256
        return _loaded(path, identity, device)
    if isinstance(model, Network) and model.origin:
        refuse_sharded(model.modules())
        metadata, digest_when_loaded = model.origin
        if (digest := weights_digest([model])) != digest_when_loaded:
            training = for_changed_weights(metadata.training)
            metadata = metadata.model_copy(
                update={"sha256": digest, "source": "code", "training": training}
            )
        if device != "auto":
            wanted = choose_device(device)
            if not is_on(next(model.parameters()).device, wanted):
                model = copy.deepcopy(model).to(wanted)
        return NetworkModel(model, metadata)
    return external_model(model, device=device, inputs=inputs)


def external_model(
    model: Any, name: str | None = None, device: str = "auto", inputs: Collection[str] = ()
) -> ExternalModel:
    if not callable(model):
        raise RequestError(
            "model must be a name, a checkpoint's path, a FixedOperator or a callable; "
            f"got {type(model).__name__}{wrap_hint(model)}"
        )
    network = getattr(model, "function", model)
    if isinstance(network, Network) and network.origin and not isinstance(model, FixedOperator):
        metadata = network.origin[0]  # a loaded checkpoint knows its task
        declared = model.declared.model_dump(exclude_defaults=True) if model is not network else {}
        known: dict[str, Any] = (
            metadata.task_fields() | {"max_demos": metadata.max_demos} | declared
        )
        model = ContextModel(network, **known)
    return ExternalModel(as_declared(model, inputs), name, device=device)


def truth_of(solver: Any, name: str | None = None) -> ExternalModel:
    if isinstance(solver, ExternalModel):
        return solver
    if not callable(solver) or type(solver) is ContextModel:
        raise RequestError(
            f"truth must be a callable of one state, or a FixedOperator; got {solver!r:.60}"
        )
    wrapped = solver if isinstance(solver, FixedOperator) else FixedOperator(solver)
    if wrapped.declared.history or wrapped.declared.predicts:
        raise RequestError(
            "the truth takes one state and no history, and returns one: it makes the model's frames"
        )
    if wrapped.declared.hidden:
        raise RequestError(
            "the truth has no hidden state: put all that it needs into the state, or give its runs "
            "as `data`"
        )
    return ExternalModel(wrapped, name, role="truth")


def objective_of(objective: object, space: Space) -> Callable[[State], State]:
    """The gradient of a user's function from a state to one number."""
    if not callable(objective):
        raise RequestError(f"objective must be a function of one state, got {objective!r:.60}")
    function = ExternalModel(FixedOperator(objective, takes_eta=False), role="objective")
    return function.gradient(space)


def quantity_of(
    function: Callable[..., Any], name: str, near: torch.device | None = None
) -> tuple[Model, Callable[[str], bool]]:
    """A user's function of a state, and whether it asks for the input with a given name."""
    asked = {each for each, _ in arguments_of(function, keywords=True)[1:]}
    takes_all = takes_any_keyword(function)
    model = ExternalModel(
        FixedOperator(function, takes_eta=False), role=f"quantity {name}", near=near
    )
    return model, lambda input_name: takes_all or input_name in asked


def named_apart(models: Iterable[Model]) -> dict[str, Model]:
    """The models by name. Two of one name, such as two lambdas, are `lambda` and `lambda 2`."""
    found: dict[str, Model] = {}
    for model in models:
        name, count = model.metadata.name, 1
        while found.get(name, model) is not model:
            count += 1
            name = f"{model.metadata.name} {count}"
        if name != model.metadata.name:
            model = copy.copy(model)
            model.metadata = model.metadata.model_copy(update={"name": name})
        found[name] = model
    return found


@lru_cache(maxsize=MODELS_KEPT_LOADED)
def _loaded(path: Path, identity: str, device: str) -> Model:
    with torch.inference_mode(False):
        network = load_model(path).to(choose_device(device))
    assert network.origin
    return NetworkModel(network, network.origin[0], private=True)


def _onnx_model(path: Path) -> Model:
    if path in catalog.paths().values():
        return _stored_onnx_model(path, catalog.metadata_of_file(path).sha256)
    return ExternalModel(FixedOperator(path))


@lru_cache(maxsize=MODELS_KEPT_LOADED)
def _stored_onnx_model(path: Path, identity: str) -> Model:
    function = OnnxFunction(read_onnx(path, external_data=False))
    return ExternalModel(FixedOperator(function))


def _path_of(source: str | os.PathLike[str]) -> Path:
    if isinstance(source, str):
        known = catalog.paths()
        if found := known.get(source) or known.get(source.replace("-", "_")):
            return found
        suffixes = (catalog.SUFFIX, onnx_graph.SUFFIX, ".msgpack", *FOREIGN)
        if not (os.sep in source or Path(source).suffix in suffixes):
            return Path(source) if os.path.isfile(source) else catalog.find(source)
    path = Path(source).expanduser()
    if not path.is_file():
        raise CheckpointError(f"there is no checkpoint at {path}")
    return path


def _is_flax(path: Path) -> bool:
    return path.suffix == ".msgpack"


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _restore_flax(path: Path, task: TrainedTask) -> tuple[Header, Network]:
    config, weights = read_flax(path)
    if config.pairs != PAPER_PAIRS:
        raise CheckpointError(f"{path.name} holds {config.pairs} pairs, not {PAPER_PAIRS}")
    header = Header(
        architecture="paper",
        config=config.model_dump(),
        task=task,
        training={"imported_from": path.name, "sha256": _file_digest(path)},
    )
    return header, restore_network(header, weights, path.name)
