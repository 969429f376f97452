"""Machine code on disk, which cannot be run when stale, damaged or made for another process.

Each signature of a kernel is one file. Its name has a digest of all that shaped the code, and its
checksum covers that name. A file appears whole or not at all, so processes may race to write it.
"""

import hashlib
import os
import pkgutil
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from fastevals._drafts import draft_in
from fastevals.runtime.signatures import Signature

PACKAGE = Path(__file__).parents[1]
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _sources_in(folder: Path) -> Iterator[bytes]:
    for finder, name, is_package in pkgutil.iter_modules([str(folder)]):
        if is_package:
            yield from _sources_in(folder / name)
        else:
            spec: Any = finder.find_spec(name, None)
            yield spec.loader.get_data(spec.origin)


def _digest_of_source() -> str | None:
    """Of the kernels' code, in a folder or a zip. None if it cannot be read, as when frozen."""
    try:
        layers = [b"".join(_sources_in(PACKAGE / layer)) for layer in ("runtime", "kernels")]
    except (OSError, AttributeError):
        return None
    return hashlib.sha256(b"".join(layers)).hexdigest() if all(layers) else None


# Taken on import, since an upgrade may replace the files under a running process.
SOURCE = _digest_of_source()


def name_of(function: Callable[..., Any], signature: Signature, target: object) -> str:
    """The code reads objects of Python and of NumPy, whose layouts hold within these versions."""
    layouts = sys.implementation.cache_tag, sys.abiflags, np.__version__.split(".")[0]
    key = SOURCE, function.__module__, signature, target, layouts
    return f"{function.__name__}_{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}"


def folders() -> list[Path]:
    """Where code may be, in the order in which to try writing."""
    return [] if SOURCE is None else _folders(os.environ.get("NUMBA_CACHE_DIR"))


@cache
def _folders(chosen_parent: str | None) -> list[Path]:
    users = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    usual = [PACKAGE / "kernels" / "__pycache__", users / "fastevals"]
    if not chosen_parent:
        return usual
    chosen = Path(chosen_parent, "fastevals")
    with suppress(OSError):
        chosen.mkdir(parents=True, exist_ok=True)
    if os.access(chosen, os.W_OK):  # it stands in for the others, but for those of a sealed image
        usual = [folder for folder in usual if not os.access(folder, os.W_OK)]
    return [chosen, *usual]


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def read(name: str) -> bytes | None:
    for folder in folders():
        with suppress(OSError):
            stored = (folder / f"{name}.kernel").read_bytes()
            checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if checksum == _checksum(name, code):
                return code
    return None


def write(name: str, code: bytes) -> bool:
    """Whether any folder took it."""
    for folder in folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with draft_in(folder, ".tmp") as draft:
                draft.write_bytes(_checksum(name, code) + code)
                draft.replace(folder / f"{name}.kernel")
            return True
    return False
