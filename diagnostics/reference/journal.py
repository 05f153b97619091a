"""A reference while it is being made. Each row is on the disk as soon as it is known."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from ...core.arrays import Array
from ...core.operator import Held
from ...errors import RequestError, SavedFileError, StorageError
from ...formats.tscope import array_bytes, array_of
from ...models.external.dispatch import Arguments, Dispatch
from ...problems.old_references import Answer
from ...problems.references.matching import as_point
from ...problems.references.table import Row, Table, name_of
from .rechecking import agree

# `answers` has something only in a journal that was begun before format version 3.
_TABLES = """
pragma synchronous = normal; pragma locking_mode = exclusive; pragma journal_mode = wal;
create table if not exists problem (name text);
create table if not exists solver (hash text);
create table if not exists steps (place text primary key, row text);
create table if not exists answers (answer text);
create table if not exists arrays (name text primary key, content blob);
create table if not exists calls (name text primary key, task text, content blob);
"""


class _JournalFailed(BaseException):
    """No `Exception`, since one from inside a call would count as the solver's own failure."""


@contextmanager
def opened_journal(path: Path | None, problem: str) -> Iterator["Journal"]:
    """Without a path it is a temporary file. `problem` names what is being solved."""
    resuming = ". What is solved is kept: make room, and the same call resumes" if path else ""
    try:
        with closing(sqlite3.connect(path or "")) as database:
            journal = Journal(database, str(path))
            if not journal.is_for(problem):
                raise RequestError(
                    f"{path} is an unfinished reference for other states; repeat its call, choose "
                    "another path, or delete that file"
                )
            try:
                yield journal
            except RequestError:
                if path and journal.is_empty:
                    database.close()
                    path.unlink()
                raise
    except (sqlite3.DatabaseError, _JournalFailed) as failure:
        error = failure.__cause__ if isinstance(failure, _JournalFailed) else failure
        if isinstance(error, sqlite3.OperationalError):
            raise StorageError(path or "a temporary file", f"{error}{resuming}") from None
        raise SavedFileError(f"{path} is damaged ({error}); delete it to start again") from None
    except StorageError as error:
        raise StorageError(error.place, error.reason + resuming) from None


class Journal(Table):
    """A table in an SQLite file, with the calls of a black box that have no row yet."""

    def __init__(self, database: sqlite3.Connection, name: str) -> None:
        self._database = database
        database.executescript(_TABLES)
        try:
            super().__init__(name, map(Row.model_validate_json, self._column("row", "steps")))
            self.old_answers = [*map(Answer.model_validate_json, self._column("answer", "answers"))]
        except ValidationError:
            raise sqlite3.DatabaseError("a row cannot be read") from None
        # The work that the solver's calls belong to.
        self.task = ""

    def _column(self, column: str, table: str) -> list[str]:
        return [row[0] for row in self._database.execute(f"select {column} from {table}")]

    @property
    def is_empty(self) -> bool:
        return not (self.rows or self.old_answers or self.has_calls)

    def is_for(self, problem: str) -> bool:
        """An empty one is for any problem."""
        if self.is_empty:
            with self._database:
                self._database.execute("delete from problem")
                self._database.execute("insert into problem values (?)", [problem])
        return self._column("name", "problem") == [problem]

    @property
    def solver(self) -> str:
        """The hash of the solver that gave the rows, or "" if that is not known."""
        return "".join(self._column("hash", "solver"))

    def hand_to(self, solver: str, rows: Sequence[Row], keeps_calls: bool) -> None:
        """Go on with this solver, and with only those rows that hold for it."""
        with self._database:
            for table in ("solver", "steps", "answers"):
                self._database.execute(f"delete from {table}")
            if not keeps_calls:
                self._database.execute("delete from calls")
            self._database.execute("insert into solver values (?)", [solver])
            self._insert(rows)
        self.rows, self.old_answers = {row.place: row for row in rows}, []

    def put(self, row: Row) -> None:
        """The arrays that were added for it are written with it, or not at all."""
        with self._database:
            self._insert([row])
        super().put(row)

    def _insert(self, rows: Sequence[Row]) -> None:
        texts = [(repr(tuple(row.place)), row.model_dump_json()) for row in rows]
        self._database.executemany("insert or replace into steps values (?, ?)", texts)

    def add(self, values: Array) -> str:
        name = name_of(values)
        self.add_contents([(name, array_bytes(values))])
        return name

    def add_contents(self, contents: Iterable[tuple[str, bytes]]) -> None:
        self._database.executemany("insert or ignore into arrays values (?, ?)", contents)

    def content(self, name: str) -> bytes:
        found = self._database.execute("select content from arrays where name = ?", [name])
        return bytes(found.fetchone()[0])

    @property
    def has_calls(self) -> bool:
        return bool(self._database.execute("select 1 from calls").fetchone())

    def call(self, name: str) -> np.ndarray | None:
        row = self._database.execute("select content from calls where name = ?", [name]).fetchone()
        return array_of(row[0]) if row else None

    def add_call(self, name: str, output: np.ndarray) -> None:
        with self._database:
            row = name, self.task, array_bytes(output)
            self._database.execute("insert or ignore into calls values (?, ?, ?)", row)

    def forget_calls(self) -> None:
        """Of a task that is finished, whose rows have what is needed of them."""
        with self._database:
            self._database.execute("delete from calls where task = ?", [self.task])

    def forget_all_calls(self) -> None:
        with self._database:
            self._database.execute("delete from calls")


class JournalledCalls(Dispatch):
    """Each of a black box's calls is kept as it ends, so that none is lost with another."""

    def __init__(self, dispatch: Dispatch, journal: Journal) -> None:
        self._dispatch, self._journal = dispatch, journal
        self._has_earlier_calls = journal.has_calls

    def outcomes(self, function: Any, calls: Sequence[Arguments]) -> Iterator[tuple[int, Any]]:
        try:
            yield from self._outcomes(function, calls)
        except sqlite3.DatabaseError as error:
            raise _JournalFailed from error

    def _kept(self, function: Any, call: Arguments, name: str) -> np.ndarray | None:
        """Those of an earlier process count only if the first of them comes out the same again."""
        output = self._journal.call(name)
        if output is not None and self._has_earlier_calls:
            again = self._dispatch.outputs(function, [call])[0]
            stored, solved = (as_point(Held(state=each))[None] for each in (output, again))
            self._has_earlier_calls = False
            if stored.shape != solved.shape or not agree(stored, solved):
                self._journal.forget_all_calls()
                return None
        return output

    def _outcomes(self, function: Any, calls: Sequence[Arguments]) -> Iterator[tuple[int, Any]]:
        new: list[tuple[int, str]] = []
        for index, (first, named) in enumerate(calls):
            name = name_of([*map(name_of, [*first, *(named[key] for key in sorted(named))])])
            if (output := self._kept(function, (first, named), name)) is None:
                new.append((index, name))
            else:
                yield index, output
        for row, outcome in self._dispatch.outcomes(function, [calls[index] for index, _ in new]):
            index, name = new[row]
            # A failure is tried again, and whatever is no array gets its message further on.
            with suppress(TypeError, ValueError):
                if not isinstance(outcome, BaseException | tuple) and np.isfinite(outcome).any():
                    self._journal.add_call(name, np.asarray(outcome))
            yield index, outcome
