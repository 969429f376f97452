"""Compiling the usual signatures into the cache, on all cores, without running any."""

import compileall
import gc
import json
import multiprocessing
import os
import pkgutil
from concurrent.futures import ProcessPoolExecutor, as_completed
from importlib import resources
from typing import Any

from fastevals._errors import InputError
from fastevals.runtime import cache
from fastevals.runtime.entries import keeps_machine_code
from fastevals.runtime.loader import Target, is_shaping, portable_target, usable_targets
from fastevals.runtime.pool import thread_count
from fastevals.runtime.progress import start_job
from fastevals.runtime.signatures import Signature

USUAL_SIGNATURES = resources.files("fastevals.runtime") / "usual_signatures.jsonl"


def usual_signatures() -> list[tuple[str, Signature]]:
    """Each with the path of its kernel."""

    def as_tuples(kind: Any) -> Any:
        return tuple(map(as_tuples, kind)) if isinstance(kind, list) else kind

    lines = map(json.loads, USUAL_SIGNATURES.read_text("utf-8").splitlines())
    return [(path, as_tuples(signature)) for path, *signature in lines]


def warm_up(native: bool) -> None:
    if not keeps_machine_code():
        raise InputError(
            "warmup needs Linux on x86-64, without NUMBA_BOUNDSCHECK. Here Numba caches each "
            "kernel when it is first called, so run a small job of your own instead."
        )
    compileall.compile_dir(cache.PACKAGE, quiet=2)  # some installers leave this to every process
    target = usable_targets()[0] if native else portable_target()
    by_module: dict[str, list[tuple[str, Signature]]] = {}  # whose kernels share their helpers
    for path, signature in usual_signatures():
        if cache.read(_name(path, signature, target)) is None:
            by_module.setdefault(path.rpartition(".")[0], []).append((path, signature))
    if not by_module:
        return
    advance = start_job("Compiling kernels", sum(map(len, by_module.values())))
    new_processes = multiprocessing.get_context("spawn")
    workers = ProcessPoolExecutor(thread_count(), new_processes, _prepare, (target,))
    try:
        longest_first = sorted(by_module.values(), key=len, reverse=True)
        for done in as_completed(workers.submit(_compile, each, target) for each in longest_first):
            advance(done.result())
    finally:
        workers.shutdown(cancel_futures=True)


def _name(path: str, signature: Signature, target: Target) -> str:
    return cache.name_of(pkgutil.resolve_name(path), signature, target)


def _prepare(target: Target) -> None:
    """A worker has no host, so it alone may tell Numba which CPU to optimise for."""
    for variable in filter(is_shaping, list(os.environ)):
        del os.environ[variable]
    os.environ.update(
        target.settings, NUMBA_CPU_NAME=target.cpu, NUMBA_CPU_FEATURES=target.features
    )
    gc.set_threshold(1_000_000)  # a compiler keeps most of what it makes


def _compile(kernels: list[tuple[str, Signature]], target: Target) -> int:
    from fastevals.runtime.compiler.machine_code import machine_code

    for path, signature in kernels:
        name, function = _name(path, signature, target), pkgutil.resolve_name(path).__wrapped__
        if not cache.write(name, machine_code(function, signature, target, name)):
            raise InputError(
                "There is no folder in which to keep the kernels. Set NUMBA_CACHE_DIR to one that "
                "can be written, here and where the job runs."
            )
    return len(kernels)
