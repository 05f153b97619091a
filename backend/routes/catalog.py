"""/models: the models on offer, and uploads of checkpoints."""

from typing import Annotated, Any

from fastapi import APIRouter, File, Form, UploadFile

from ...errors import RequestError, StorageError
from ...models import catalog
from ...models.metadata import ModelMetadata
from .fields import TheService

routes = APIRouter(prefix="/models", tags=["Models"])


class ModelInfo(ModelMetadata):
    option_fields: dict[str, Any]

    @classmethod
    def of(cls, metadata: ModelMetadata) -> "ModelInfo":
        return cls(
            **dict(metadata), option_fields=metadata.options.model_json_schema()["properties"]
        )


@routes.get("")
async def list_models(service: TheService) -> list[ModelInfo]:
    """Bundled models, the user's checkpoints, and those that workers hold as code."""
    offers = await service.records.offers()
    models = {metadata.name: metadata for metadata in catalog.all_metadata()} | offers.models
    return [*map(ModelInfo.of, models.values())]


@routes.get("/ignored")
def list_ignored_files() -> dict[str, str]:
    """The files in the models folder that are not offered, each with the reason."""
    return catalog.ignored()


@routes.post("", status_code=201)
async def upload_model(
    service: TheService,
    file: Annotated[UploadFile, File(description="ONNX, our safetensors, or the paper's Flax")],
    name: Annotated[str | None, Form(description="The file's name by default")] = None,
    equation: Annotated[str | None, Form(description="A Flax file does not name it")] = None,
    flax_equation: Annotated[
        str | None, Form(description="As `equation`, but ignored for a file that names its own")
    ] = None,
    bandwidth: Annotated[int | None, Form(description="A Flax model's training modes")] = None,
) -> ModelInfo:
    """Add a checkpoint. It is read as weights and never as code, and replaces no other."""
    content = await file.read()
    if content[8:10] != b'{"':  # after its length, a safetensors file begins with JSON
        equation = equation or flax_equation
    fields = {"file": file.filename or "", "name": name, "equation": equation}
    name = await service.read_upload("model", fields | {"bandwidth": bandwidth}, content)
    return ModelInfo.of(catalog.metadata_of_file(catalog.find(str(name))))


@routes.delete("/{name}", status_code=204)
async def delete_model(name: str, service: TheService) -> None:
    """Delete a checkpoint from the user's models folder."""
    if name in (await service.records.offers()).models:
        raise RequestError(f"{name} is code that a worker offers; start that without its --model")
    if (path := catalog.find(name)).parent == catalog.BUNDLED:
        raise RequestError(f"{name} is a bundled model, and only your own can be deleted")
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(path, str(error.strerror)) from error
