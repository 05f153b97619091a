"""The two boxes at the top: the data, and the model or its predictions."""

from functools import partial
from typing import Any

from markupsafe import Markup

from ....rest.checks import SCRIPT, CheckRequest, DataOptions, DataSummary, Upload, export_lines
from ... import parts
from ...browser import Form
from ...client import ApiError
from ...fields import typed
from ...labels import as_size
from ...lists import Deleting
from ...selection import CHECK
from ...session import Session
from ...widgets import Act, Control, button, html

# Files that hold code or bare weights. They are not even uploaded.
_TORCH = r"\.(pth|ckpt|pt2|jit|torchscript|safetensors|pkl|pickle|bin|msgpack|pth\.tar)$"
_MODEL_FILE = rf"\.onnx$|{_TORCH}"
_DATA_FORMATS = "HDF5, NetCDF, NumPy, MATLAB, zipped zarr or a table"
_OF_THE_MODEL = ("onnx", "predictions", "model", "prediction_variable", "prediction_layout")
_SERVED = "model:"
_PANEL = {
    "align-self": "stretch",
    "height": "auto",
    "padding": "12px 14px",
    "border": "1px solid var(--line)",
    "border-radius": "10px",
    "background": "var(--side)",
}


# Settings of a card that would not hold for other data.
ABOUT_THE_DATA = ("steps", "free_steps", "bounds", "noise", "stationary")


def choose(session: Session, **fields: Any) -> None:
    """Change some fields of the check."""
    session.change(**{CHECK + name: value for name, value in fields.items()})


def _by_name(files: list[Upload]) -> dict[str, str]:
    """The ids of the usable files. An older one of the same name also has its time and its id."""
    ids: dict[str, str] = {}
    for file in (each for each in files if not each.holds_weights):
        older = f"{file.name} ({file.saved:%Y-%m-%d %H:%M}, {file.id[:4]})"
        ids[older if file.name in ids else file.name] = file.id
    return ids


class Sources:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._data, self._model = Form(styles=_PANEL), Form(styles=_PANEL)
        self.advice, self.files = Form(), Form()
        self.layout = parts.grid(self._data, self._model, columns=2, narrowest=340)
        self._deleting = Deleting(session.announce)
        # The torch file that was last offered as the model.
        self._torch_file = ""
        self.shows_reading = self._shows_files = False

    def show(self, check: CheckRequest, summary: DataSummary | None, status: str) -> None:
        """`status` says how the data was read, or that it is being read."""
        self._data.write(*self._data_box(check, status))
        self._model.write(*self._model_box(check, summary))
        self.advice.write(*self._torch_advice(check, summary))
        self.files.write(*self._file_list())

    def dropzone(self, name: str, label: str, about: str, act: Act, **more: Any) -> Control:
        """`act` gets the id of the file once that is on the server."""

        async def arrived(sent: dict[str, Any]) -> None:
            if "id" in sent:
                await self._session.read_catalog()
                act(str(sent["id"]))
            elif sent.get("skipped"):
                self._advise_on(str(sent["name"]))
            else:
                self._session.complain(f"{sent['name']} was not uploaded: {sent['error']}")

        more |= {"about": about, "limit": self._session.uploads.limit}
        return Control("dropzone", name, label, None, arrived, more.pop("look", "wide"), more)

    def name_of(self, upload_id: str | None) -> str:
        upload = self._session.uploads.get(upload_id)
        return upload.name if upload else ""

    # The data

    def _data_box(self, check: CheckRequest, status: str) -> list[Control | Markup | None]:
        uploads, name = self._session.uploads, self.name_of(check.data)
        if check.data == SCRIPT:
            name = "From your script"
        about = f"Runs in time or steady pairs: {_DATA_FORMATS}, up to {as_size(uploads.limit)}"
        earlier = _by_name([each for each in uploads.files if not each.is_onnx])
        if uploads.script and uploads.script.data:
            earlier = {"the script's": SCRIPT} | earlier
        label = "Hide how it was read" if self.shows_reading else "See or correct how it was read"
        can_fold = check.data != SCRIPT and bool(check.data) and check.has_model
        return [
            parts.step(1, "Data"),
            self.dropzone(
                "data",
                "Data",
                about,
                self._use_data,
                chosen=name,
                wants="" if name else f"^(?!.*({_MODEL_FILE}))",
            ),
            html(parts.hint(status), name="status") if status else None,
            self._menu("earlier data", "Or one on the server", earlier, check.data, self._use_data),
            button(label, self._fold, "plain link", name="fold") if can_fold else None,
        ]

    def _use_data(self, upload_id: str) -> None:
        if (upload := self._session.uploads.get(upload_id)) and upload.is_onnx:
            self._use_model(upload_id)  # it was dropped on the wrong box
            return
        fields: dict[str, Any] = dict.fromkeys([*DataOptions.model_fields, *ABOUT_THE_DATA])
        if upload_id == SCRIPT:
            fields |= dict.fromkeys(_OF_THE_MODEL) | {"model": SCRIPT}
        choose(self._session, **fields, data=upload_id or None)

    def _fold(self, _: Any) -> None:
        self.shows_reading = not self.shows_reading
        self._session.announce()

    # The model

    def _model_box(
        self, check: CheckRequest, summary: DataSummary | None
    ) -> list[Control | Markup | None]:
        session, uploads = self._session, self._session.uploads
        offered = {
            f"served: {name}": _SERVED + name
            for name, each in session.catalog.items()
            if each.source == "code" or not each.uses_prompt
        }
        if uploads.script:
            offered = {f"the script's: {uploads.script.model}": _SERVED + SCRIPT} | offered
        offered |= _by_name([each for each in uploads.files if each.id != check.data])
        name = self.name_of(check.onnx or check.predictions)
        if check.predictions:
            name += ", as predictions"
        elif check.model == SCRIPT and uploads.script:
            name = f"{uploads.script.model}, from your script"
        elif check.model:
            name = f"{check.model}, served"
        about = "An ONNX file, or the model's predictions in the same form as the data"
        chosen = _SERVED + check.model if check.model else check.onnx or check.predictions
        label = "Or one on the server"
        from_python = "From Python, `ts.explore(model, data=runs)` opens this page with no files."
        return [
            parts.step(2, "Model"),
            self.dropzone(
                "model",
                "Model",
                about,
                self._use_model,
                chosen=name,
                wants=_MODEL_FILE,
                skips=_TORCH,
            ),
            self._menu("earlier model", label, offered, chosen, self._use_model),
            *self._settings(check, summary),
            None if name else parts.hint(from_python),
        ]

    def _settings(self, check: CheckRequest, summary: DataSummary | None) -> list[Control]:
        box = partial(typed, self._session, look="narrow")
        boxes = []
        is_steady = summary is not None and summary.options.kind == "pairs"
        if check.has_model and not is_steady:
            is_scripts = check.data == SCRIPT
            boxes.append(box(CHECK + "steps", "as given" if is_scripts else "up to 50"))
            if not check.predictions:
                boxes.append(box(CHECK + "free_steps", "as given" if is_scripts else "1000"))
            if check.onnx:
                boxes.append(box(CHECK + "history", "1"))
        if check.predictions:
            boxes.append(box(CHECK + "prediction_variable", "work it out", look="half"))
            boxes.append(box(CHECK + "prediction_layout", "work it out", look="half"))
        return boxes

    def _use_model(self, chosen: str) -> None:
        fields: dict[str, Any] = dict.fromkeys([*_OF_THE_MODEL, "history"])
        upload = self._session.uploads.get(chosen)
        if upload and upload.holds_weights:
            self._advise_on(upload.name)
            return
        if chosen.startswith(_SERVED):
            fields["model"] = chosen.removeprefix(_SERVED)
        elif upload:
            fields["onnx" if upload.is_onnx else "predictions"] = chosen
        if fields["predictions"]:
            fields["free_steps"] = None
        self._torch_file = ""
        choose(self._session, **fields)

    def _advise_on(self, file: str) -> None:
        self._torch_file = file
        self._session.complain("")

    def _torch_advice(self, check: CheckRequest, summary: DataSummary | None) -> list[Any]:
        if not self._torch_file:
            return []
        shape = None
        if summary:  # most networks take an axis of channels, even for one field
            shape = summary.shape if summary.has_channels else [1, *summary.shape]
        lines = export_lines(self._torch_file, shape, self._data_keywords(check, summary))
        text = (
            f"{self._torch_file} needs your network's code, and no code is run here. These lines "
            "bring the model to this page:"
        )
        return [
            parts.box("info", text, "torch file") + parts.code(lines),
            button("Copy these lines", None, copies=lines),
            button("Dismiss", lambda _: self._advise_on(""), name="dismiss advice"),
        ]

    def _data_keywords(self, check: CheckRequest, summary: DataSummary | None) -> str:
        """The data on show, as `ts.explore` takes it."""
        if not summary:
            return "data=runs"
        if summary.options.kind == "pairs":
            return "inputs=inputs, outputs=outputs"
        given = {"data": self.name_of(check.data)}
        given |= check.model_dump(include={"variable", "layout", "dimensions"}, exclude_none=True)
        return ", ".join(f"{name}={value!r}" for name, value in given.items())

    def _menu(
        self, name: str, label: str, options: dict[str, str], value: str | None, act: Act
    ) -> Control | None:
        """A menu, if it offers anything but what is chosen already."""
        if not set(options.values()) - {value}:
            return None
        pairs = [["none", ""], *map(list, options.items())]
        shown = value if value in options.values() else ""
        return Control("select", name, label, shown, act, "fill", {"options": pairs})

    # The files on the server

    def _file_list(self) -> list[Control]:
        files = self._session.uploads.files
        if not files:
            return []
        total = as_size(sum(each.size for each in files))
        label = (
            "Hide the files" if self._shows_files else f"Files on the server: {len(files)}, {total}"
        )
        controls = [button(label, self._fold_files, "plain link", name="files"), html(Markup())]
        for file in files if self._shows_files else ():
            about = f"{as_size(file.size)}, uploaded {file.saved:%Y-%m-%d %H:%M} UTC"
            controls += [
                html(parts.paragraph(file.name) + parts.hint(about), "grow", file.id),
                *self._deleting.controls(file.id, file.name, partial(self._delete, file)),
                html(Markup()),
            ]
        return controls

    def _fold_files(self, _: Any) -> None:
        self._shows_files = not self._shows_files
        self._session.announce()

    async def _delete(self, file: Upload, _: Any) -> None:
        session = self._session
        try:
            await session.api.call("DELETE", f"/uploads/{file.id}")
            await session.read_catalog()
        except ApiError as error:
            session.complain(str(error))
            return
        using = [name for name, value in session.selection.check if value == file.id]
        choose(session, **dict.fromkeys(using))
