"""Names compiled code by all that goes into it, so that a cached kernel cannot be stale.

numba itself looks only at the file that holds a kernel's outermost function. A fingerprint follows
every function, class and constant that the code names, in this package or in a user's.
"""

import functools
import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from hedgerow.core.state import Field, Part, State

_VERSIONED_ELSEWHERE = {"numpy", "numba", *sys.stdlib_module_names}


def fingerprint(root: Any) -> str:
    """Digest a function or a kind of state, with everything that it can reach."""
    return _digest(root)


@functools.cache
def _digest(root: Any) -> str:
    digest = hashlib.sha256(_compiler_digest())
    for fact in _facts(root, set()):
        digest.update(repr(fact).encode())
    return digest.hexdigest()[:16]


@functools.cache
def _compiler_digest() -> bytes:
    jit = Path(__file__).parent
    core = [jit.parent / name for name in ("kernel.py", "lanes.py", "state.py")]
    sources = [*sorted(jit.glob("*.py")), *core]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


def _facts(thing: Any, seen: set[int]) -> Iterator[object]:
    thing = getattr(thing, "py_func", thing)  # a function that a user gave to numba
    if isinstance(thing, bool | int | float | str | np.generic | None):
        yield thing
    elif isinstance(thing, np.ndarray):
        yield thing.tolist()
    elif isinstance(thing, Field):
        yield thing.shape, thing.kept
    elif isinstance(thing, Part):
        yield from _facts((thing.kind, thing.count, thing.size), seen)
    elif isinstance(thing, tuple | list):
        yield len(thing)
        for item in thing:
            yield from _facts(item, seen)
    elif isinstance(thing, CodeType):
        yield thing.co_code, thing.co_names
        yield from _facts(thing.co_consts, seen)
    else:
        yield getattr(thing, "__qualname__", type(thing).__qualname__)
        if id(thing) not in seen:
            seen.add(id(thing))
            yield from _facts(_contents(thing), seen)


def _contents(thing: Any) -> list[Any]:
    if isinstance(thing, type) and issubclass(thing, State):
        own = [(name, getattr(thing, name)) for name in dir(thing) if not hasattr(State, name)]
        return [list(thing.fields), thing.fixed_size, own]
    if not isinstance(thing, FunctionType) or _is_library(thing.__module__):
        return []
    names = _names(thing.__code__)
    reached = [cell.cell_contents for cell in thing.__closure__ or ()]
    reached += [thing.__globals__[name] for name in names if name in thing.__globals__]
    for module in reached:  # grows as it is read, so that `a.b.c` is followed to its end
        if isinstance(module, ModuleType) and not _is_library(module.__name__):
            found = [vars(module)[name] for name in names if name in vars(module)]
            reached += [it for it in found if not any(it is other for other in reached)]
    return [thing.__code__, thing.__defaults__, reached]


def _names(code: CodeType) -> list[str]:
    inner = [it for it in code.co_consts if isinstance(it, CodeType)]
    return [*code.co_names, *(name for it in inner for name in _names(it))]


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _VERSIONED_ELSEWHERE
