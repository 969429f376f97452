"""The public interface as plain data: for each name, a list of words."""

import importlib
import inspect
import typing

import fastevals as fe
from tests.released.cases import CASES, RESAMPLED

MODULES = ["", ".metrics", ".datasets", ".sklearn", ".dask", ".spark"]
# Users are handed these, and never construct them.
RETURNED_CLASSES = (fe.Estimate, fe.Result, fe.Page, fe.metrics.Metric, fe.InputError)
PROTOCOLS = {"__len__", "__iter__", "__getitem__", "__contains__", "__bool__", "__float__"}
PROTOCOLS |= {"__arrow_c_stream__", "_repr_html_"}
RESULTS = [
    *("evaluate_scores_rows", "gate", "compare_scores_rows", "compare_scores_agreement"),
    *("compare_runs_t", "cross_validate", "drift_rows", "drift_shift", "sweep", "sweep_best"),
    *("calibration", "confusion", "sample_size", "subsample", "leaderboard", "slices"),
]


def parameters(function):
    """As in a `def`, without annotations. The keys of `**columns` are spelled out."""
    signature = inspect.signature(function)
    positional, keywords = [], []
    for parameter in signature.parameters.values():
        word = str(parameter.replace(annotation=parameter.empty))
        if parameter.kind is parameter.VAR_KEYWORD and typing.get_args(parameter.annotation):
            (typed_dict,) = typing.get_args(parameter.annotation)
            keywords += [f"{key}=..." for key in typed_dict.__annotations__]
        elif parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD):
            keywords.append(word)
        else:
            positional.append(word + "/" * (parameter.kind is parameter.POSITIONAL_ONLY))
    return [*positional, "*", *keywords]


def members(name, thing):
    names = [member for member in dir(thing) if member[0] != "_" or member in PROTOCOLS]
    yield f"members of {name}", names
    kind = thing if inspect.isclass(thing) else type(thing)
    for member in names:
        method = getattr(kind, member, None)
        if member[0] != "_" and (inspect.isfunction(method) or inspect.ismethod(method)):
            yield f"signature of {name}.{member}", parameters(method)


def library():
    for suffix in MODULES:
        module = importlib.import_module(f"fastevals{suffix}")
        yield f"names in {module.__name__}", module.__all__
        for name in module.__all__:
            thing, full_name = getattr(module, name), f"{module.__name__}.{name}"
            is_returned = inspect.isclass(thing) and issubclass(thing, RETURNED_CLASSES)
            if callable(thing) and not is_returned:
                yield f"signature of {full_name}", parameters(thing)
            if inspect.isclass(thing) and thing is not fe.InputError:
                yield from members(full_name, thing)


def results():
    for case in RESULTS:
        yield from members(f"the result of {case}", CASES[case]())
    yield from members("an estimate", CASES["evaluate_scores_rows"]()["roc_auc"])
    for case, run in RESAMPLED.items():
        yield f"columns of {case}", run().to_arrow().column_names


def commands():
    from fastevals.cli.app import app

    names = sorted(name for name in app if not name.startswith("-"))
    yield "commands", names
    for name in names:
        arguments = app[name].assemble_argument_collection(default_parameter=app.default_parameter)
        flags = {flag for argument in arguments if not argument.children for flag in argument.names}
        yield f"flags of {name}", sorted(flag for flag in flags if flag.startswith("-"))


def interface():
    return dict([*library(), *results(), *commands()])
