"""Every public name has a docstring with its arguments, and an example that holds."""

import doctest
import importlib
import inspect
import re
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import fastevals as fe
from tests.released.interface import MODULES, RETURNED_CLASSES

LOGS = Path(__file__).parent / "logs"
NAMES = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (importlib.import_module(f"fastevals{suffix}") for suffix in MODULES)
    for name in module.__all__
}
# An inherited member is listed once, under the class that defines it.
MEMBERS = {
    f"{owner.__name__}.{name}": (owner, name)
    for public in filter(inspect.isclass, NAMES.values())
    for owner in public.__mro__
    if owner.__module__.startswith("fastevals")
    for name, member in vars(owner).items()
    if not name.startswith("_") and hasattr(member, "__get__")
}
EVERYTHING = NAMES | {title: getattr(*member) for title, member in MEMBERS.items()}
CALLABLES = {title: public for title, public in EVERYTHING.items() if callable(public)}


def parameters_of(public):
    """The keywords that name columns are listed by `Predictions`, and are `**` elsewhere."""
    if inspect.isclass(public) and issubclass(public, RETURNED_CLASSES):
        return set()
    if public is fe.Predictions:
        return set(inspect.signature(public).parameters)
    code = inspect.unwrap(public.__init__ if inspect.isclass(public) else public).__code__
    named, positional, keywords = inspect.getargs(code)
    return {*named, positional, keywords} - {"self", "cls", None}


def listed_in(text):
    """The names that open the entries under Args."""
    section = text.partition("\nArgs:\n")[2].partition("\n\n")[0]
    return set(re.findall(r"\w+", " ".join(re.findall(r"(?m)^    (\S[^:]*):", section))))


@pytest.mark.parametrize("title", EVERYTHING)
def test_it_has_a_docstring(title):
    assert EVERYTHING[title].__doc__


@pytest.mark.parametrize("title", CALLABLES)
def test_its_arguments_are_named_and_no_others_are_listed(title):
    text, parameters = inspect.getdoc(CALLABLES[title]), parameters_of(CALLABLES[title])
    assert listed_in(text) <= parameters
    assert parameters <= listed_in(text) | set(re.findall(r"`(\w+)`", text))


@pytest.mark.parametrize("title", CALLABLES)
def test_it_has_an_example_or_its_class_shows_it(title):
    if ">>>" not in CALLABLES[title].__doc__:
        assert title in MEMBERS
        owner, name = MEMBERS[title]
        assert f".{name}(" in owner.__doc__.partition(">>>")[2]


@pytest.fixture
def users_folder(tmp_path, monkeypatch):
    shutil.copytree(LOGS / "trec", tmp_path, dirs_exist_ok=True)
    shutil.copytree(LOGS / "lm_eval" / "pair", tmp_path / "lm_eval_output")
    shutil.copytree(LOGS / "inspect" / "pair", tmp_path / "inspect_logs")
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.usefixtures("users_folder")
@pytest.mark.parametrize(
    "title",
    [
        title
        for title, public in EVERYTHING.items()
        if ">>>" in (public.__doc__ or "")
        if not title.startswith("fastevals.spark.")  # tests/engines runs those on its own session
    ],
)
def test_its_example_holds(title):
    public = EVERYTHING[title]
    names = {title.rpartition(".")[2]: public}
    examples = doctest.DocTestParser().get_doctest(public.__doc__, names, title, None, 0)
    assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples).failed
