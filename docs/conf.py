"""The documentation site. Build it from the repository's root, with the extra `docs`:

    sphinx-build --fail-on-warning --conf-dir docs . build/site

The root is the source folder so that links to the README and the changelog are the same in the
site as in the repository.
"""

import shutil
from importlib import import_module
from pathlib import Path

from sphinx.util.logging import getLogger

import fastevals

DOCS = Path(__file__).parent

project = html_title = "fastevals"
release = fastevals.__version__
extensions = [
    "cyclopts.ext.sphinx",
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
]

root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/**"]
exclude_patterns = [".*", "build", "docs/_site"]
templates_path = [str(DOCS / "_site" / "templates")]
myst_heading_anchors = 4
smartquotes = False  # they would turn the hyphens of a flag into a dash

default_role = "code"  # docstrings put code between single backticks
autodoc_typehints = "none"  # the annotations name private types

napoleon_custom_sections = [("Columns", "params_style"), ("Keywords", "params_style")]
autosummary_ignore_module_all = False
# `Drift` and `drift` would share a file where names ignore case.
autosummary_filename_map = {
    f"fastevals.{name}": f"fastevals.{name}-class"
    for name in fastevals.__all__
    if name != name.lower() and name.lower() in fastevals.__all__
}
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_extra_path = ["_site/index.html"]
html_show_copyright = html_copy_source = False

NAVIGATION = {
    "Guide": """
        guide/evaluate guide/threshold guide/error-bars guide/subsampling guide/compare guide/gate
        guide/batch guide/drift guide/language-model guide/search guide/training-loop
    """,
    "Reference": """
        reference/data reference/tensors reference/logs reference/results reference/metrics
        reference/formulas reference/intervals reference/comparing reference/thresholds
        reference/slices reference/drift reference/procedures reference/ratings reference/sources
        reference/states reference/state-file reference/sklearn reference/starting
        reference/limits reference/speed reference/coverage reference/glossary reference/command
        reference/api
    """,
    "Project": "Overview</README> /CHANGELOG /CONTRIBUTING architecture internals",
}


def add_navigation(app, name, source):
    """The sidebar is kept out of index.md, which is also read as plain Markdown."""
    if name == root_doc:
        for caption, pages in NAVIGATION.items():
            lines = ["```{toctree}", ":hidden:", f":caption: {caption}", *pages.split(), "```"]
            source[0] += "\n\n" + "\n".join(lines)


def require_every_public_name(app, environment):
    """A name that the templates pass over would otherwise be left out in silence."""
    python = environment.domains["py"]
    for module in python.modules:
        for name in import_module(module).__all__:
            if f"{module}.{name}" not in python.objects:
                getLogger(__name__).warning("%s.%s has no page", module, name)


def setup(app):
    # The page of a name that has left the interface must not outlive it.
    shutil.rmtree(DOCS / "reference" / "generated", ignore_errors=True)
    app.connect("source-read", add_navigation)
    app.connect("env-check-consistency", require_every_public_name)
