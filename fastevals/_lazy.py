"""Properties and public names that wait until they are first used."""

import inspect
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, Generic, TypeVar, Unpack, get_args, get_origin

__all__ = ["deferrable", "lazy", "on_first_use"]

T = TypeVar("T")

# Python 3.11's `cached_property` shares one lock among all instances, which would serialise
# threads and could be inherited, held, by a forked child.
if TYPE_CHECKING:
    from functools import cached_property as lazy
else:

    class lazy:
        def __init__(self, compute):
            self._compute, self._name = compute, compute.__name__
            self.__doc__ = compute.__doc__

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return instance.__dict__.setdefault(self._name, self._compute(instance))


class deferrable(Generic[T]):
    """A dataclass's field that may be given as a function, which is called when it is first read.

    It takes the field's default, if there is one.
    """

    def __init__(self, *default: T) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, instance: object, value: T | Callable[[], T]) -> None:
        instance.__dict__[self._name] = value

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:  # which is how a dataclass asks for the default
            if not self._default:
                raise AttributeError(self._name)
            return self._default[0]
        value: T = instance.__dict__[self._name]
        if callable(value):
            value = instance.__dict__[self._name] = value()
        return value


class _Optional:
    def __repr__(self) -> str:
        return "..."


def _spelled_out(public: T) -> T:
    """With the keys of `**columns: Unpack[...]` in its signatures, for notebooks to complete."""
    functions: Any = vars(public).values() if isinstance(public, type) else [public]
    for function in filter(inspect.isfunction, functions):
        if not function.__code__.co_flags & inspect.CO_VARKEYWORDS:
            continue
        signature = inspect.signature(function)
        *named, rest = signature.parameters.values()
        if get_origin(rest.annotation) is Unpack:
            named += (
                inspect.Parameter(key, rest.KEYWORD_ONLY, default=_Optional(), annotation=kind)
                for key, kind in get_args(rest.annotation)[0].__annotations__.items()
            )
            vars(function)["__signature__"] = signature.replace(parameters=named)
    return public


def on_first_use(
    package: dict[str, Any], homes: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and the `__dir__` of the package with these globals.

    `homes` has the module inside it that defines each name. Others in `__all__` are modules.
    """

    def find(name: str) -> Any:
        if name not in package["__all__"]:
            raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")
        home = import_module(f"{package['__name__']}.{homes.get(name, name)}")
        return package.setdefault(
            name, _spelled_out(getattr(home, name)) if name in homes else home
        )

    def names() -> list[str]:
        return sorted({*package["__all__"], *(name for name in package if name.startswith("__"))})

    return find, names
