"""A reference while it is being made. Each answer is on the disk as soon as it is known."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import RequestError, SavedFileError
from ...formats.tscope import array_bytes, array_of
from ...models.external.calling import Arguments, Dispatch
from .answers import Answer, Answers, name_of

_TABLES = """
pragma synchronous = normal; pragma locking_mode = exclusive; pragma journal_mode = wal;
create table if not exists problem (name text);
create table if not exists answers (answer text);
create table if not exists arrays (name text primary key, content blob);
create table if not exists calls (name text primary key, task text, content blob);
"""


class Journal(Answers):
    """Without a path it is a temporary file. `problem` names what is being solved."""

    def __init__(self, path: Path | None, problem: str) -> None:
        self._path, self._database = path, sqlite3.connect(path or "")
        try:
            self._database.executescript(_TABLES)
            earlier = self._database.execute("select name from problem").fetchone()
            rows = self._database.execute("select answer from answers").fetchall()
        except sqlite3.DatabaseError as error:
            self._database.close()
            raise SavedFileError(f"{path} is damaged ({error}); delete it to start again") from None
        if earlier and earlier[0] != problem:
            self._database.close()
            raise RequestError(
                f"{path} is an unfinished reference for other states; repeat its call, choose "
                "another path, or delete that file"
            )
        with self._database:
            self._database.executemany(
                "insert into problem values (?)", [(problem,)] * (not earlier)
            )
        super().__init__((Answer.model_validate_json(row[0]) for row in rows), self._array)
        # The work that the solver's calls belong to.
        self.task = ""

    def add(self, answer: Answer, **arrays: Any) -> Answer:
        """With arrays for its fields `values` and `given`."""
        names = {field: name_of(values) for field, values in arrays.items()}
        answer = answer.model_copy(update=names)
        self.take([answer], ((names[field], array_bytes(arrays[field])) for field in arrays))
        return answer

    def take(self, answers: Sequence[Answer], contents: Iterable[tuple[str, bytes]]) -> None:
        rows = [(each.model_dump_json(exclude_defaults=True),) for each in answers]
        with self._database:
            self._database.executemany("insert or ignore into arrays values (?, ?)", contents)
            self._database.executemany("insert into answers values (?)", rows)
        for answer in answers:
            self.note(answer)

    def content(self, name: str) -> bytes:
        found = self._database.execute("select content from arrays where name = ?", [name])
        return bytes(found.fetchone()[0])

    def _array(self, name: str) -> np.ndarray:
        return array_of(self.content(name))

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

    def close(self, *, delete: bool) -> None:
        self._database.close()
        if delete and self._path:
            self._path.unlink()


class JournalledCalls(Dispatch):
    """Each of a black box's calls is kept as it ends, so that none is lost with another."""

    def __init__(self, dispatch: Dispatch, journal: Journal) -> None:
        self._dispatch, self._journal = dispatch, journal

    def outcomes(self, function: Any, calls: Sequence[Arguments]) -> Iterator[tuple[int, Any]]:
        new: list[tuple[int, str]] = []
        for index, (first, named) in enumerate(calls):
            name = name_of([*map(name_of, [*first, *(named[key] for key in sorted(named))])])
            if (output := self._journal.call(name)) is None:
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
