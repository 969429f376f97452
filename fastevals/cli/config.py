"""The flag --config, which reads other flags from a TOML file."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from fastevals._errors import InputError, explained, suggestion
from fastevals.cli.app import app

_FLAG = "--config"


def with_config(arguments: Sequence[str]) -> list[str]:
    """The arguments, with the file's flags in the place of --config. Those typed win."""
    flags = [token.partition("=")[0] for token in takewhile("--".__ne__, arguments)]
    if _FLAG not in flags:
        return list(arguments)
    place, commands = flags.index(_FLAG), [name for name in app if not name.startswith("-")]
    _, equals, path = arguments[place].partition("=")
    if not equals:
        path = "".join(arguments[place + 1 : place + 2])
    if not path or flags.count(_FLAG) > 1 or arguments[0] not in commands:
        raise InputError("--config takes one file, after the command: evaluate --config eval.toml")
    import tomllib  # only now, as most commands have no such file

    with explained(f"Cannot read {path} as TOML", "", OSError, ValueError):
        settings = tomllib.loads(Path(path).expanduser().read_text("utf-8-sig"))
    of_commands = {
        name: settings.pop(name) for name in commands if isinstance(settings.get(name), dict)
    }
    settings |= of_commands.get(arguments[0], {})
    after = place + (1 if equals else 2)
    added = _as_flags(settings, arguments[0], list(map(_spelled, flags)), path)
    return [*arguments[:place], *arguments[after : len(flags)], *added, *arguments[len(flags) :]]


def _spelled(token: str) -> str:
    """A flag as the help lists it: --y_score is --y-score, and -oout.csv is -o."""
    return token.replace("_", "-") if token.startswith("--") else token[:2]


def _as_flags(settings: dict[str, Any], command: str, typed: list[str], path: str) -> Iterator[str]:
    known = app[command].assemble_argument_collection()
    by_flag = {flag: option for option in known for flag in option.names if flag.startswith("--")}
    for key, value in settings.items():
        if (flag := f"--{key.replace('_', '-')}") not in by_flag:
            near = suggestion(key, [name.removeprefix("--") for name in by_flag])
            raise InputError(
                f"{path} has the key {key!r}, which is not a flag of {command}.{near} Put another "
                "command's flags in a table of its name, such as [drift]."
            )
        values = value if isinstance(value, list) else [value]
        if any(isinstance(item, dict | list) for item in values):
            raise InputError(f"{key} in {path} must be a text, a number or a list of those.")
        if not set(by_flag[flag].names).isdisjoint(typed):
            continue
        if by_flag[flag].token_count()[0] > 1:
            yield from (flag, *map(str, values))
        else:
            yield from (f"{flag}={item}" for item in values)
