"""The examples in the docstrings run, each in an empty folder and with the manual's names."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch

import tangentscope as ts
from tangentscope.solvers import registry

ROOT = Path(ts.__file__).parent
OPTIONS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def modules_with_examples():
    sources = list(ROOT.glob("*.py"))
    for marker in ROOT.glob("*/__init__.py"):
        sources.extend(marker.parent.rglob("*.py"))
    for source in sorted(sources):
        if ">>> " in source.read_text():
            parts = source.relative_to(ROOT).with_suffix("").parts
            yield import_module(".".join(["tangentscope", *parts]).removesuffix(".__init__"))


DOCSTRINGS = [
    docstring
    for module in modules_with_examples()
    for docstring in doctest.DocTestFinder().find(module, globs={})
    if docstring.examples
]


def prepared_names():
    """The names that the Python reference defines for its examples."""
    page = (Path(__file__).parent.parent / "docs/reference/python.md").read_text()
    names = {"ts": ts, "np": np, "torch": torch}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    return names


@pytest.mark.parametrize("docstring", DOCSTRINGS, ids=lambda docstring: docstring.name)
def test_the_example_runs(docstring, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # An example may register an equation, which later tests must not see.
    monkeypatch.setattr(registry, "_EQUATIONS", dict(registry._EQUATIONS))
    docstring.globs = prepared_names()
    failures = []
    doctest.DocTestRunner(optionflags=OPTIONS).run(docstring, out=failures.append)
    assert not failures, "".join(failures)
