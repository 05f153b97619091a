"""The curl and Python calls that repeat what is shown."""

import json
import shlex
from collections.abc import Sequence

from ..models.metadata import ModelMetadata
from ..rest.checks import SCRIPT, CheckRequest, Uploads
from .client import path_of
from .views.view import Call

# It starts a job, waits for it and prints its table. A reply begins with the id and the status.
_STUDY = """study() {{
  id=$(curl -sS {post} "$1" | cut -d'"' -f4)
  while curl -sS {jobs}/"$id"{token} | cut -d'"' -f8 | grep -qE 'queued|running'; do sleep 1; done
  curl -sS {jobs}/"$id"/csv{token}
}}"""


def curl(calls: Sequence[Call], origin: str, *, guarded: bool) -> str:
    token = ' -H "Authorization: Bearer $TANGENTSCOPE_TOKEN"' if guarded else ""
    lines: list[str] = []
    for call in calls:
        fields = {k: v for k, v in call.fields.items() if k != "equation" or call.route == "jobs"}
        url, body = (
            shlex.quote(origin + path_of(call.route, call.fields)),
            shlex.quote(json.dumps(fields)),
        )
        post = f"{url}{token} -H 'Content-Type: application/json' -d"
        if call.route in ("jobs", "checks"):
            start = _STUDY.format(post=post, jobs=shlex.quote(f"{origin}/jobs"), token=token)
            lines = [*(lines or [start]), f"study {body}"]
        else:
            lines.append(f"curl {post} {body}")
    return "\n".join(lines)


def python_of_a_check(check: CheckRequest, uploads: Uploads) -> str:
    """The same card from the user's own copies of the files."""

    def file(upload_id: str | None) -> str:
        upload = uploads.get(upload_id)
        return repr(upload.name if upload else "FILE")

    def keywords(*names: str) -> list[str]:
        return [
            f"{name}={value!r}" for name in names if (value := getattr(check, name)) is not None
        ]

    model = file(check.onnx) if check.onnx else "model"
    if check.history:
        model = f"ts.FixedOperator({model}, history={check.history})"
    if check.predictions:
        model = f"predictions={file(check.predictions)}"
    lines = ["import tangentscope as ts"]
    if check.data == SCRIPT:
        truth = ["problem"]
    elif check.kind == "pairs":
        lines.append(f"# inputs and outputs are the arrays in {file(check.data)}, cases first")
        truth = ["inputs=inputs", "outputs=outputs"]
    else:
        reading = ", ".join([file(check.data), *keywords("variable", "layout", "dimensions")])
        thinning = f".every({check.every})" if check.every else ""
        lines.append(f"data = ts.read_runs({reading}){thinning}")
        truth = ["data=data", *([f"states={check.cases}"] if check.cases else [])]
    arguments = ", ".join([model, *truth, *keywords(*check.card_settings)])
    return "\n".join([*lines, f"print(ts.assess({arguments}))"])


def python(calls: Sequence[Call], models: dict[str, ModelMetadata]) -> str:
    lines = ["import tangentscope"]
    for call in calls:
        fields = dict(call.fields)
        first = [fields.pop(name) for name in ("study", "equation") if name in fields]
        arguments = [*map(repr, first), *(f"{name}={value!r}" for name, value in fields.items())]
        for name in fields.get("models", [fields.get("model")]):
            if name in models and models[name].source == "code":
                lines.append(f"# {name} is code: pass the model itself in place of its name")
        if name := fields.get("truth"):
            lines.append(f"# {name} is code: pass the solver itself in place of its name")
        function, then = ("study", ".to_csv()") if call.route == "jobs" else (call.route, "")
        if first[:1] == ["assess"]:
            model = fields.pop("model", first[-1])
            named = (f"{name}={value!r}" for name, value in fields.items())
            function, then, arguments = "assess", "", [*map(repr, [model, *first[1:]]), *named]
        lines.append(f"print(tangentscope.{function}({', '.join(arguments)}){then})")
    return "\n".join(lines)
