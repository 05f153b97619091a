"""A reference while it is being made. Each answer is on the disk as soon as it is known."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from ...core.operator import Held
from ...errors import RequestError, SavedFileError, StorageError
from ...formats.tscope import array_bytes, array_of
from ...models.external.calling import Arguments, Dispatch
from ...problems.references.answers import Answer, Answers, agree, as_point, name_of

_TABLES = """
pragma synchronous = normal; pragma locking_mode = exclusive; pragma journal_mode = wal;
create table if not exists problem (name text);
create table if not exists solver (hash text);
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
            journal = Journal(database)
            if not journal.is_for(problem):
                raise RequestError(
                    f"{path} is an unfinished reference for other states; repeat its call, choose "
                    "another path, or delete that file"
                )
            try:
                yield journal
            except RequestError:
                if path and not (journal.all or journal.has_calls):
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


class Journal(Answers):
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.executescript(_TABLES)
        self._read_answers()
        # The work that the solver's calls belong to.
        self.task = ""

    def _read_answers(self) -> None:
        rows = self._database.execute("select answer from answers").fetchall()
        super().__init__((Answer.model_validate_json(row[0]) for row in rows), self._array)

    def is_for(self, problem: str) -> bool:
        """One that holds nothing yet is for any problem."""
        if not (self.all or self.has_calls):
            with self._database:
                self._database.execute("delete from problem")
                self._database.execute("insert into problem values (?)", [problem])
        return bool(self._database.execute("select name from problem").fetchone() == (problem,))

    @property
    def solver(self) -> str:
        """The hash of the solver that gave the answers, if that is known."""
        row = self._database.execute("select hash from solver").fetchone()
        return str(row[0]) if row else ""

    def hand_to(self, solver: str, answers: Sequence[Answer]) -> None:
        """Go on with another solver, and with only those answers that hold for it."""
        with self._database:
            for table in ("solver", "answers", "calls"):
                self._database.execute(f"delete from {table}")
            self._database.execute("insert into solver values (?)", [solver])
            self._insert(answers)
        self._read_answers()

    def add(self, answer: Answer, **arrays: Any) -> Answer:
        """With arrays for its fields `values` and `given`."""
        names = {field: name_of(values) for field, values in arrays.items()}
        answer = answer.model_copy(update=names)
        self.take([answer], ((names[field], array_bytes(arrays[field])) for field in arrays))
        return answer

    def take(self, answers: Sequence[Answer], contents: Iterable[tuple[str, bytes]]) -> None:
        with self._database:
            self._database.executemany("insert or ignore into arrays values (?, ?)", contents)
            self._insert(answers)
        for answer in answers:
            self.note(answer)

    def _insert(self, answers: Sequence[Answer]) -> None:
        rows = [(each.model_dump_json(exclude_defaults=True),) for each in answers]
        self._database.executemany("insert into answers values (?)", rows)

    def content(self, name: str) -> bytes:
        found = self._database.execute("select content from arrays where name = ?", [name])
        return bytes(found.fetchone()[0])

    def _array(self, name: str) -> np.ndarray:
        return array_of(self.content(name))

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
        """Of a task that is finished, whose answers have what is needed of them."""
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
