"""A Sphinx extension that writes the reference from the code.

Each public name, each command and the changelog get a page in reference/generated. In the manual,
the comment `<!-- generated: NAME -->` is replaced by that entry of SECTIONS.
"""

import inspect
import re
import shutil
from pathlib import Path
from typing import get_args, get_origin

import typer
from pydantic import BaseModel
from typer.testing import CliRunner

import tangentscope as ts
from tangentscope.backend.app import create_app
from tangentscope.backend.settings import Settings
from tangentscope.cli.main import app as command_line

FOLDER = Path(__file__).parent / "reference" / "generated"

# A public name stands under the first topic that lists the start of its module's name.
TOPICS = {
    "Judging a model": ("api.assess", "api.audit", "api.stud", "api.any_study", "problems.problem"),
    "Cures": ("cures", "api.repair", "api.stabiliz", "api.symm"),
    "Monitoring": ("api.monitor", "diagnostics.monitor"),
    "Training": ("api.callback", "api.training"),
    "Results": ("api.results", "api.reference", "problems.reference", "diagnostics"),
    "Models": ("models",),
    "Files": ("formats",),
    "Spaces and operators": ("core",),
    "Equations": ("solvers",),
    "Sweeps": ("api.sweeps",),
    "Errors": ("errors",),
    "Further names": ("",),
}


def topic_of(name):
    module = getattr(ts, name).__module__.removeprefix("tangentscope.")
    return next(topic for topic, starts in TOPICS.items() if module.startswith(starts))


def page_of(name):
    """`repair` and `Repair` need different files where the file system ignores case."""
    return f"class-{name}" if name[0].isupper() else name


def commands():
    """The words of each command, such as `models import`."""
    for name, command in typer.main.get_command(command_line).commands.items():
        if not command.hidden:
            yield name, command
            for inner_name, inner in getattr(command, "commands", {}).items():
                yield f"{name} {inner_name}", inner


def command_page(name):
    return "command-" + name.replace(" ", "-")


def fields_of(record):
    """Each field of a result with its description, and then the described parts of that field."""
    for name, field in record.model_fields.items():
        description = f"{field.description}. " if field.description else ""
        part = next(filter(is_record, [field.annotation, *get_args(field.annotation)]), None)
        if part is None or name == "request":
            yield name, description
        elif part.__name__ in ts.__all__:
            yield name, f"{description}See `{part.__name__}`."
        else:
            yield name, f"{description}It holds ``{'``, ``'.join(part.model_fields)}``."
            for inner_name, inner in part.model_fields.items():
                if inner.description and get_origin(field.annotation) is not dict:
                    yield f"{name}.{inner_name}", f"{inner.description}."


def is_record(kind):
    return inspect.isclass(kind) and issubclass(kind, BaseModel)


def python_page(name):
    value = getattr(ts, name)
    lines = [name, "=" * len(name), "", ".. currentmodule:: tangentscope", ""]
    if not inspect.isclass(value):
        return "\n".join([*lines, f".. autofunction:: {name}"])
    # Nobody builds a result by hand, so its signature is left out.
    lines.append(f".. autoclass:: {name}()" if is_record(value) else f".. autoclass:: {name}")
    lines.append("   :members:")
    lines.append("   :exclude-members: model_config, model_post_init")
    lines.append("   :inherited-members: BaseModel, BaseException, Callback, Module, tuple")
    if is_record(value):
        lines += ["", "Fields", "------", "", ".. list-table::", ""]
        for field, description in fields_of(value):
            text = description.replace("|", r"\|").replace("*", r"\*")
            lines += [f"   * - ``{field}``", f"     - {text}"]
    return "\n".join(lines)


def write_pages(app):
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    for name in ts.__all__:
        (FOLDER / f"{page_of(name)}.rst").write_text(python_page(name))
    changelog = (FOLDER.parents[2] / "CHANGELOG.md").read_text()
    (FOLDER / "changelog.md").write_text(changelog.replace("](docs/", "](../../"))
    for name, _ in commands():
        shown = CliRunner().invoke(
            command_line,
            [*name.split(), "--help"],
            prog_name="tangentscope",
            terminal_width=90,
            catch_exceptions=False,
        )
        page = f"# tangentscope {name}\n\n```text\n{shown.output}```\n"
        (FOLDER / f"{command_page(name)}.md").write_text(page)


def menu(pages):
    return "\n".join(["```{toctree}", ":hidden:", "", *(f"generated/{p}" for p in pages), "```"])


def cell(text):
    """An option is set as code, since its two hyphens would otherwise become a dash."""
    return re.sub(r"(?<= )--[a-z-]+", r"`\g<0>`", text).replace("|", r"\|")


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(cell, line))} |" for line in lines)


def python_section():
    parts = []
    for topic in TOPICS:
        names = sorted(name for name in ts.__all__ if topic_of(name) == topic)
        names.sort(key=lambda name: name[0].isupper())
        if names:
            entries = "\n".join(f"   ~tangentscope.{name}" for name in names)
            summary = f"```{{eval-rst}}\n.. autosummary::\n   :nosignatures:\n\n{entries}\n```"
            parts += [f"## {topic}", summary, menu(map(page_of, names))]
    return "\n\n".join(parts)


def commands_section():
    rows = [
        [f"[`{name}`](generated/{command_page(name)}.md)", command.get_short_help_str(200)]
        for name, command in commands()
    ]
    pages = [command_page(name) for name, _ in commands()]
    return table(["Command", "Does"], rows) + "\n\n" + menu(pages)


def fields_table(properties):
    rows = []
    for name, field in properties.items():
        default = field.get("default")
        shown = "" if default in (None, "", []) else f"`{default}`"
        rows.append([f"`{name}`", " ".join(field.get("description", "").split()), shown])
    return table(["Name", "Meaning", "Default"], rows)


def settings_section():
    properties = Settings.model_json_schema()["properties"]
    return fields_table({f"TANGENTSCOPE_{name.upper()}": p for name, p in properties.items()})


def fields_section():
    schema = create_app().openapi()

    def properties(route):
        [body] = schema["paths"][route]["post"]["requestBody"]["content"].values()
        if "$ref" in body["schema"]:
            name = body["schema"]["$ref"].rpartition("/")[2]
            return schema["components"]["schemas"][name]["properties"]
        return body["schema"]["properties"]

    audit = properties("/audit")
    job = {name: field for name, field in properties("/jobs").items() if name not in audit}
    sections = {
        "Fields of an audit": audit,
        "Further fields of a job": job,
        "Fields of an uploaded state": properties("/states"),
        "Fields of an uploaded model": properties("/models"),
    }
    return "\n\n".join(f"## {title}\n\n{fields_table(each)}" for title, each in sections.items())


SECTIONS = {
    "python": python_section,
    "commands": commands_section,
    "settings": settings_section,
    "fields": fields_section,
}


def insert_sections(app, page, source):
    if page == "index":
        source[0] = source[0].replace("../CHANGELOG.md", "reference/generated/changelog.md")
    source[0] = re.sub(r"<!-- generated: (\w+) -->", lambda m: SECTIONS[m[1]](), source[0])


def shorten_signature(app, what, name, documented, options, signature, returns):
    """Many functions share dozens of keywords, which the list of parameters describes anyway."""
    if signature and signature.count("=") > 15 and "*, " in signature:
        return signature.partition("*, ")[0] + "**keywords)", returns
    return None


def setup(app):
    app.connect("autodoc-process-signature", shorten_signature)
    app.connect("builder-inited", write_pages)
    app.connect("source-read", insert_sections)
