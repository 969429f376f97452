"""The manual's examples run, and its generated page is current."""

import doctest
import re
from pathlib import Path

import pytest

import fastevals as fe
import fastevals.sklearn
from docs import catalogue

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"(?ms)^```python\n(.*?)^```")


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_resolve(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    exec("\n".join(EXAMPLE.findall(text)), {"__name__": "example"})
    for target in re.findall(r"\]\(([\w./-]+)[#)]", text):
        assert (page.parent / target).exists(), target


def test_the_catalogue_is_current():
    assert catalogue.PAGE.read_text(encoding="utf-8") == catalogue.page()


def is_only_returned(public):
    """The example of such a class is that of the call which returns it."""
    is_result = isinstance(public, type) and issubclass(public, fe.Result | fe.Page)
    return is_result and ">>>" not in public.__doc__


PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (fe, fe.metrics, fe.datasets, fastevals.sklearn)
    for name in module.__all__
    if callable(getattr(module, name))
    if not is_only_returned(getattr(module, name))
}


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_has_an_example_that_holds(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(
        PUBLIC[name].__doc__, {name.rpartition(".")[2]: PUBLIC[name]}, name, None, 0
    )
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert attempted
    assert not failed
