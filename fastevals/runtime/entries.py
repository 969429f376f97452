"""Getting a kernel ready for its arguments: from the cache if it is there, or else by compiling."""

import os
import sys
import threading
from collections.abc import Callable, Container
from typing import Any

from fastevals.runtime import cache
from fastevals.runtime.progress import waiting_for
from fastevals.runtime.signatures import Signature, classes_in, signature_of

Entry = Callable[..., Any]
"""Runs a kernel, or returns NotImplemented if the arguments are not of its types."""

addresses: dict[tuple[Callable[..., Any], Signature], int] = {}
_compiling, _loading = threading.Lock(), threading.Lock()

if hasattr(os, "register_at_fork"):
    # A child would inherit the lock of a thread that it lacks, and wait for it for ever.
    for _lock in (_loading, _compiling):  # a fork takes them in the reverse of this order
        os.register_at_fork(
            before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
        )


def keeps_machine_code() -> bool:
    """Elsewhere, and to check bounds, kernels run through Numba's own dispatcher."""
    is_tested = sys.platform == "linux" and os.uname().machine == "x86_64" and sys.maxsize > 2**32
    return is_tested and os.environ.get("NUMBA_BOUNDSCHECK", "0") in ("", "0")


def entry_for(
    function: Callable[..., Any], arguments: tuple[Any, ...], outputs: Container[int]
) -> Entry:
    if keeps_machine_code():
        from fastevals.runtime.loader import as_builtin

        signature = signature_of(arguments, outputs)
        if address := _cached(function, signature) or _compiled_meanwhile(function, signature):
            return as_builtin(address, tuple(classes_in(arguments)))
    from fastevals.runtime.compiler.dispatchers import through_numba

    return through_numba(function, outputs)


def _cached(function: Callable[..., Any], signature: Signature) -> int | None:
    """Code for this very CPU comes first."""
    from fastevals.runtime.loader import load, usable_targets

    with _loading:
        if (function, signature) in addresses:
            return addresses[function, signature]
        for target in usable_targets():
            name = cache.name_of(function, signature, target)
            if (code := cache.read(name)) and (address := load(code, name)):
                return addresses.setdefault((function, signature), address)
    return None


def _compiled_meanwhile(function: Callable[..., Any], signature: Signature) -> int | None:
    """On another thread, since Numba's callbacks and finalizers would swallow a Ctrl-C."""
    from concurrent.futures import ThreadPoolExecutor

    line = f"Compiling {function.__name__.strip('_')}, only this once (see fastevals warmup)"
    with ThreadPoolExecutor(1) as executor:
        try:
            compiling = executor.submit(_compiled, function, signature)
        except RuntimeError:  # no new threads, as while Python exits
            return _compiled(function, signature)
        with waiting_for(line):
            return compiling.result()


def _compiled(function: Callable[..., Any], signature: Signature) -> int | None:
    """None if the code would need more than the process is known to have."""
    from fastevals.runtime.loader import load, usable_targets

    with _compiling:
        if address := _cached(function, signature):  # by another thread or process
            return address
        from fastevals.runtime.compiler.machine_code import machine_code

        target = usable_targets()[0]
        name = cache.name_of(function, signature, target)
        code = machine_code(function, signature, target, name)
        with _loading:
            if address := load(code, name):
                addresses[function, signature] = address
                cache.write(name, code)
        return address
