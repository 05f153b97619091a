"""Your model: upload or delete a checkpoint, and see why a file is not offered as a model."""

from collections.abc import Callable
from functools import partial
from typing import Any

import panel as pn

from ...models.catalog import MAX_MODEL_BYTES
from ...models.metadata import ModelMetadata
from .. import parts
from ..browser import Form
from ..client import ApiError
from ..lists import Deleting
from ..selection import Selection
from ..session import Session
from ..widgets import Control, Upload, button, html
from .view import ALL_BUT_THE_SETUP, View

_FORMATS = (
    "A safetensors checkpoint from `tangentscope train` or `repair`, or one of the paper's Flax "
    f"files, of up to {MAX_MODEL_BYTES // 2**20} MiB. A Flax file is taken to be for the equation "
    "in the sidebar. An ONNX file is audited against the sidebar's equation. To judge a model by "
    "your own data, go to “Check a model”."
)


class OwnModel(View):
    title = "Your model"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._name, self._reading = "", False
        self._upload = Upload(MAX_MODEL_BYTES, self._uploaded)
        self._controls, self._list, self._ignored = Form(), Form(), Form()
        self._deleting = Deleting(self.show_controls)
        self.layout = parts.column(self._controls, self._list, self._ignored)

    def unused(self) -> frozenset[str]:
        return ALL_BUT_THE_SETUP

    def show_controls(self) -> None:
        self._controls.write(
            parts.heading("Upload a checkpoint"),
            parts.paragraph(_FORMATS),
            Control("text", "name", "Name, if not the file's", self._name, self._named, "medium"),
            self._upload.control("Choose a checkpoint", look="grow low"),
            parts.box("info", "Reading…", "model") if self._reading else None,
        )
        own = [metadata for metadata in self.session.catalog.values() if metadata.source == "user"]
        rows = [control for metadata in own for control in self._row(metadata)]
        self._list.write(parts.heading("Your checkpoints") if rows else None, *rows)

    def _row(self, metadata: ModelMetadata) -> list[Control]:
        name = metadata.name
        return [
            html(
                parts.paragraph(f"{name}, a model of {metadata.equation or 'any equation'}"), "grow"
            ),
            button(
                "Audit",
                lambda _: self._audit(metadata),
                name=f"audit {name}",
                spoken=f"Audit {name}",
            ),
            *self._deleting.controls(name, name, partial(self._delete, name)),
            html(parts.hint("")),
        ]

    def _audit(self, metadata: ModelMetadata) -> None:
        is_other = metadata.equation not in (None, self.session.value("equation"))
        equation = {"equation": metadata.equation} if is_other else {}
        self.session.change(model=metadata.name, view="explore", **equation)

    async def _delete(self, name: str, _: Any) -> None:
        session = self.session
        try:
            await session.api.call("DELETE", f"/models/{name}")
            await session.read_catalog()
        except ApiError as error:
            session.complain(str(error))
            return
        session.change(**{role: None for role in ("model", "other") if session.value(role) == name})

    async def fetch(self, selection: Selection) -> Callable[[], None]:
        reasons = await self.session.api.call("GET", "/models/ignored")
        lines = [parts.paragraph(f"{name}: {reason}") for name, reason in reasons.items()]
        heading = parts.heading("Files in the models folder that are not offered")
        return partial(self._ignored.write, *([heading, *lines] if lines else []))

    def _named(self, name: str) -> None:
        self._name = name.strip()
        self.show_controls()

    def _uploaded(self, name: str, content: bytes | None) -> None:
        if name.lower().endswith((".pt", ".pth", ".ckpt")):
            advice = "drop it on the box “Model” in “Check a model” for the lines that convert it"
            self.session.complain(f"{name} is a torch file, which needs your code; {advice}")
            return
        if content is None:
            self.session.complain(f"{name} is too large; use `tangentscope models import`")
            return
        self._reading = True
        self.show_controls()
        pn.state.execute(partial(self._send, name, content))

    async def _send(self, file: str, content: bytes) -> None:
        session = self.session
        data = {"name": self._name, "flax_equation": session.value("equation")}
        try:
            given = {name: value for name, value in data.items() if value}
            metadata = await session.api.call(
                "POST", "/models", data=given, files={"file": (file, content)}
            )
            await session.read_catalog()
        except ApiError as error:
            self._reading = False
            cause = str(error)
            session.complain(cause if file in cause else f"{file} was not added: {cause}")
            return
        self._name, self._reading = "", False
        self._audit(ModelMetadata(**metadata))
