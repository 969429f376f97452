"""Running machine code with llvmlite alone."""

import ctypes
import os
import struct
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, cast

import llvmlite.binding as llvm

# All that a kernel may call. Each is in any process that runs Python, so none has to be added to
# LLVM's table of symbols, which a host's own Numba shares.
KNOWN_SYMBOLS = frozenset(
    """
    memcpy memmove memset exp expf log logf log1p log2 pow floor ceil trunc rint nearbyint fma
    PyEval_SaveThread PyEval_RestoreThread PyErr_Occurred PyErr_SetString PyExc_SystemError
    PyTuple_GetItem PyTuple_Size PyObject_IsTrue PyFloat_AsDouble PyLong_AsLongLong
    PyLong_AsUnsignedLongLongMask PyBool_FromLong PyFloat_FromDouble PyLong_FromLongLong
    PyLong_FromUnsignedLongLong Py_IncRef _Py_NoneStruct _Py_NotImplementedStruct
    """.split()  # noqa: SIM905
)
_FEATURES_OF_PORTABLE = ("avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave")
_IGNORED_SETTINGS = ("NUMBA_CACHE_DIR", "NUMBA_NUM_THREADS", "NUMBA_THREADING_LAYER")
_ELF_SYMBOL = struct.Struct("<IBBHQQ")  # name, type, visibility, section, value and size
_METH_FASTCALL = 0x80


class Target(NamedTuple):
    """What code is compiled for. `settings` are those of Numba's variables that may shape it."""

    triple: str
    cpu: str
    features: str = ""
    settings: tuple[tuple[str, str], ...] = ()

    def machine(self) -> Any:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        target = llvm.Target.from_triple(self.triple)
        return target.create_target_machine(self.cpu, self.features, opt=3, jit=True)


def portable_target() -> Target:
    """Nearly every x86 server since 2015."""
    return Target(llvm.get_process_triple(), "x86-64-v3")


@cache
def usable_targets() -> list[Target]:
    """This CPU, or the one that Numba is told to stand for it, and then any portable one."""
    features, settings = llvm.get_host_cpu_features(), os.environ
    cpu = settings.get("NUMBA_CPU_NAME")
    native = Target(
        llvm.get_process_triple(),
        cpu or llvm.get_host_cpu_name(),
        settings.get("NUMBA_CPU_FEATURES", "" if cpu else features.flatten()),
        tuple(sorted(item for item in settings.items() if is_shaping(item[0]))),
    )
    runs_portable = not cpu and all(map(features.get, _FEATURES_OF_PORTABLE))
    return [native, portable_target()] if runs_portable else [native]


def is_shaping(variable: str) -> bool:
    return variable.startswith("NUMBA_") and variable not in _IGNORED_SETTINGS


@cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), usable_targets()[0].machine())


def needed_symbols(code: bytes) -> set[str]:
    sections = llvm.ObjectFileRef.from_data(code).sections()
    tables = {
        each.name(): each.data() for each in sections if each.name() in (b".symtab", b".strtab")
    }
    symbols, names = _ELF_SYMBOL.iter_unpack(tables[b".symtab"]), tables[b".strtab"]
    starts = (start for start, _, _, section, _, _ in symbols if start and not section)
    return {names[start : names.index(0, start)].decode() for start in starts}


def load(code: bytes, name: str) -> int | None:
    """The address of its entry point. None if it needs a symbol that LLVM would abort for."""
    engine, needed = _engine(), needed_symbols(code)
    if not needed <= KNOWN_SYMBOLS or not all(map(llvm.address_of_symbol, needed)):
        return None
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return int(engine.get_function_address(name))


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_definitions: list[_MethodDefinition] = []  # Python keeps only their addresses
_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.POINTER(_MethodDefinition), ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def as_builtin(address: int, classes: tuple[type, ...]) -> Callable[..., Any]:
    """The entry point as a function of Python, which takes only arguments of these classes."""
    _definitions.append(definition := _MethodDefinition(b"kernel", address, _METH_FASTCALL, None))
    return cast(Callable[..., Any], _new_builtin(definition, classes, None))
