"""Users' own code, named on the command line. Nothing here is reachable over HTTP."""

import importlib
import os
import sys
from collections.abc import Iterable
from typing import Any

from .errors import RequestError, TangentscopeError


def import_plugins(modules: Iterable[str]) -> None:
    for module in modules:
        import_target(module)


def import_target(target: str) -> Any:
    """`package.module`, or an attribute of it as `package.module:name`."""
    module, _, attribute = target.partition(":")
    # A console script, unlike `python -m`, does not look in the current folder.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        imported = importlib.import_module(module)
        return getattr(imported, attribute) if attribute else imported
    except TangentscopeError:
        raise
    except Exception as error:
        raise RequestError(f"cannot import {target}: {type(error).__name__}: {error}") from error
