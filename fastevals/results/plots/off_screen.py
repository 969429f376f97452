"""Drawing without pyplot, so that no window opens and the user's backend stays as it is."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from fastevals.results.optional import optional_import
from fastevals.results.plots.style import is_off_screen


@contextmanager
def figure_of(draw: Callable[[], Any], settings: Any) -> Iterator[Any]:
    """The figure of the axes that `draw` returns, under these Matplotlib settings."""
    matplotlib = optional_import("matplotlib", "matplotlib", "--plot")
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        if settings.get("svg.fonttype") == "none":  # the browser draws the text, in its own fonts
            warnings.filterwarnings("ignore", "Glyph .* missing")
        token = is_off_screen.set(True)
        try:
            figure = draw().figure
        finally:
            is_off_screen.reset(token)
        yield figure
