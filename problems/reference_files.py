"""Opening a reference's file, of any format version."""

from collections.abc import Callable

from pydantic import TypeAdapter

from ..errors import SavedFileError
from ..formats.tscope import SavedFile
from .old_references import Answer, ProblemLike, migrate
from .references.reference import STORED_FIELDS, STORED_SPACES, Description, Reference
from .references.table import Choices, Place, Row, Table

_FIRST_TABLE_VERSION = 3


def read_reference(file: SavedFile, problem_of: Callable[[Reference], ProblemLike]) -> Reference:
    """An old file is migrated, with the help of the problem that it brings."""
    if file.header.kind != "reference":
        raise SavedFileError(f"{file.name} holds a saved {file.header.kind}, not a reference")
    with file.checking():
        body, is_table = file.body(), file.header.format >= _FIRST_TABLE_VERSION
        description = body if is_table else body | {"solver": body["card"]}
        table = Table(file.name, file=file)
        reference = Reference(Description.model_validate(description), table)
        _check_arguments(reference)
        if is_table:
            for row in TypeAdapter(list[Row]).validate_python(body["rows"]):
                table.put(row)
            table.choices = TypeAdapter(dict[str, Choices]).validate_python(body["choices"])
        else:
            answers = TypeAdapter(list[Answer]).validate_python(body["answers"])
            migrate(answers, table, problem_of(reference), reference.kept, reference.contents)
        for case in reference.kept:
            if Place(case, 0) not in table.rows:
                raise ValueError(f"it lacks the run of case {case}")
        if missing := table.array_names() - file.array_names() - table.added.keys():
            raise ValueError(f"it lacks the array {min(missing)}")
    return reference


def _check_arguments(reference: Reference) -> None:
    if {len(stack) for stack in reference.arguments().stacks} != {len(reference.kept)}:
        raise ValueError("it does not have one state for each of its cases")
    # Any other could name a file to open.
    allowed = {*STORED_FIELDS, *STORED_SPACES, "endpoint"}
    if unknown := reference.description.fields.keys() - allowed:
        raise ValueError(f"it has the unknown field {min(unknown)!r}")
