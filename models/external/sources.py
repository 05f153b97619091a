"""The source files of a user's own code, so that an edit to one of them changes a hash."""

import ast
import hashlib
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

_OURS = __name__.partition(".")[0]
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


def is_users(module: str, packages: Collection[str] = ()) -> bool:
    """Whether a module is the user's own: not installed, or part of one of these packages."""
    package = module.partition(".")[0]
    if package in ("__main__", *packages):
        return True
    if package == _OURS or not (spec := _spec(module)) or not spec.has_location:
        return False
    return not any(Path(spec.origin or "").is_relative_to(folder) for folder in _INSTALLED)


def sources_digest(modules: Iterable[str], packages: Collection[str] = ()) -> str:
    """The hash of those modules that are the user's, and of all that they may import."""
    contents: dict[str, bytes] = {}
    seen, pending = {"__main__", "__mp_main__"}, set(modules)
    while pending := pending - seen:
        name = pending.pop()
        seen.add(name)
        pending.add(name.rpartition(".")[0] or name)
        if is_users(name, packages) and (spec := _spec(name)) and spec.origin:
            with suppress(OSError, SyntaxError, ValueError, ImportError):  # compiled, or gone
                contents[name] = Path(spec.origin).read_bytes()
                package = name if spec.submodule_search_locations else name.rpartition(".")[0]
                pending.update(_imports(contents[name], package))
    digest = hashlib.sha256()
    for name in sorted(contents):
        digest.update(name.encode() + hashlib.sha256(contents[name]).digest())
    return digest.hexdigest()


def _spec(name: str) -> ModuleSpec | None:
    """Where a module is, without importing it or its package."""
    if name in sys.modules:
        spec = getattr(sys.modules[name], "__dict__", {}).get("__spec__")
        return spec if isinstance(spec, ModuleSpec) else None
    package, _, last = name.rpartition(".")
    if not package:
        return importlib.util.find_spec(name) if name else None
    above = _spec(package)
    folders = above and above.submodule_search_locations
    return PathFinder.find_spec(last, folders) if folders else None


def _imports(source: bytes, package: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{each.name}" for each in node.names))
