"""What a stored run depends on: the model, its settings and the code."""

import ast
import hashlib
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from winnowrec.training import Model

_PACKAGE = Path(__file__).parents[1]
_NO_EFFECT = {"cli", "server", "auditing", "backtesting"}  # packages that no run depends on
_INSTALLED = {sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")}


def model_identity(model: Model) -> dict[str, Any]:
    kind = type(model)
    module = "winnowrec" if kind.__module__.startswith("winnowrec.") else kind.__module__
    return {
        "model": f"{module}:{kind.__qualname__}",
        "settings": model.model_dump(mode="json", exclude={"device"}),
        "code": [f"{version('winnowrec')}+{_own_digest()}", *_outside_digests(kind)],
    }


@cache
def _own_digest() -> str:
    files = sorted(_PACKAGE.rglob("*.py"), key=lambda file: file.as_posix())
    return digest(f for f in files if f.relative_to(_PACKAGE).parts[0] not in _NO_EFFECT)[:12]


@cache
def _outside_digests(kind: type[Model]) -> list[str]:
    """A digest of each of the user's files that defines the model, or that those import.

    Of the installed packages, only the model's own count as the user's.
    """
    waiting = [base.__module__ for base in kind.__mro__ if issubclass(base, Model)]
    own, found = {name.partition(".")[0] for name in waiting}, set()
    while waiting:
        name = waiting.pop()
        top = name.partition(".")[0]
        file = None if top == "winnowrec" else _file_of(name, installed=top in own)
        if file and file not in found:
            found.add(file)
            package = name if file.stem == "__init__" else name.rpartition(".")[0]
            waiting += filter(None, [name.rpartition(".")[0], *_imports(file, package)])
    return sorted(digest([file]) for file in found)


def _file_of(module: str, installed: bool) -> Path | None:
    """The module's file, found without importing it."""
    if installed and (loaded := getattr(sys.modules.get(module), "__file__", None)):
        return Path(loaded)
    places = [Path(r, *module.split(".")) for r in sys.path if installed or r not in _INSTALLED]
    files = (file for place in places for file in (place / "__init__.py", Path(f"{place}.py")))
    return next(filter(Path.is_file, files), None)


def _imports(file: Path, package: str) -> Iterator[str]:
    """Each name that the file imports, anywhere in it, and that may be a module."""
    for node in ast.walk(ast.parse(file.read_bytes() if file.suffix == ".py" else "")):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def digest(files: Iterable[Path]) -> str:
    total = hashlib.sha256()
    for file in files:
        with file.open("rb") as content:
            total.update(hashlib.file_digest(content, "sha256").digest())
    return total.hexdigest()
