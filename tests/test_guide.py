"""Each page of the guide can be followed in an empty folder, and prints what it shows.

A page's `python` blocks run in order, and then its `sh` blocks that call `fastevals`. A `text`
block holds whole lines of what the block before it prints. A command must succeed, unless a
comment says `# Exits with 1`. A `py` block needs Spark, so it has a test of its own.

`python -m tests.test_guide [PAGE ...]` rewrites stale output and draws the pictures again.
"""

import contextlib
import io
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import pytest
from PIL import Image

from tests.engines.conftest import LOOPBACK, why_spark_cannot_run

ROOT = Path(__file__).parents[1]
GUIDE = sorted(ROOT.glob("docs/guide/*.md"))
PAGES = [ROOT / "README.md", *GUIDE]
MOST_WORDS = 9_000
SCREENSHOTS = {"page.png"}
PICTURE_DPI = 100


class Block(NamedTuple):
    language: str
    text: str
    span: tuple[int, int]


def read(page):
    return page.read_text(encoding="utf-8")


def blocks_of(page):
    fences = re.finditer(r"(?ms)^```(\w*)\n(.*?)^```", read(page))
    return [Block(fence[1], fence[2], fence.span(2)) for fence in fences]


def pictures_of(page):
    paths = [page.parent / target for target in re.findall(r"!\[.*?\]\((.+?)\)", read(page))]
    return [path for path in paths if path.name not in SCREENSHOTS]


def output_of(command, status=0, **variables):
    """The command finds this checkout, and the `fastevals` of this Python."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    variables |= {"PATH": path, "PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"}
    done = subprocess.run(
        command, env=os.environ | variables, capture_output=True, encoding="utf-8", timeout=600
    )
    assert done.returncode == status, f"{command[-1]}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def follow(page):
    """Run the page in the present folder. Each `text` block, with what was really printed."""
    blocks, names, printed = blocks_of(page), {"__name__": "example"}, {}
    for block in blocks:
        if block.language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as output:
                exec(block.text, names)
            printed[block] = output.getvalue()
    plt.close("all")
    for block in blocks:
        if block.language == "sh" and re.search(r"(?m)^fastevals ", block.text):
            said = re.search(r"# Exits with (\d)", block.text)
            printed[block] = output_of(["bash", "-ec", block.text], int(said[1]) if said else 0)
    return [(b, printed[blocks[k - 1]]) for k, b in enumerate(blocks) if b.language == "text"]


def is_excerpt(shown, printed):
    shown, printed = ("\n".join(map(str.rstrip, text.splitlines())) for text in (shown, printed))
    return bool(shown) and f"\n{shown}\n" in f"\n{printed}\n"


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_prints_and_draws_what_it_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for shown, printed in follow(page):
        assert is_excerpt(shown.text, printed), f"Shown:\n{shown.text}\nPrinted:\n{printed}"
    for picture in pictures_of(page):
        assert picture.exists()
        assert Path(picture.name).exists()


@pytest.mark.slow
def test_the_batch_job_gives_the_same_table_on_spark(tmp_path, monkeypatch):
    if reason := why_spark_cannot_run():
        if os.environ.get("FASTEVALS_REQUIRE_SPARK") == "1":
            pytest.fail(reason)
        pytest.skip(reason)
    monkeypatch.chdir(tmp_path)
    blocks = blocks_of(ROOT / "docs/guide/batch.md")
    setup = next(block.text for block in blocks if block.language == "python")
    table = next(block.text for block in blocks if block.language == "text")
    (job,) = (block.text for block in blocks if block.language == "py")
    options = [f"spark.driver.{key}={LOOPBACK}" for key in ("bindAddress", "host")]
    options += ["spark.master=local[2]", "spark.ui.enabled=false"]
    printed = output_of(
        [sys.executable, "-c", f"{setup}\nprint('On Spark:')\n{job}"],
        PYSPARK_PYTHON=sys.executable,
        PYSPARK_SUBMIT_ARGS=" ".join(f"--conf {option}" for option in options) + " pyspark-shell",
        SPARK_LOCAL_IP=LOOPBACK,
    )
    assert is_excerpt(table, printed.partition("On Spark:")[2])


@pytest.mark.parametrize("page", GUIDE, ids=lambda page: page.name)
def test_a_page_says_what_to_install_and_is_listed(page):
    assert re.search(r'pip install (\.|"\.\[[\w,]+\]")', read(page))
    assert f"(guide/{page.name})" in read(ROOT / "docs/index.md")
    assert f"(docs/guide/{page.name})" in read(ROOT / "README.md")


def test_the_guide_is_short():
    assert sum(len(read(page).split()) for page in GUIDE) < MOST_WORDS


def test_an_excerpt_is_whole_lines():
    assert is_excerpt("b\nc\n", "a\nb \nc\nd\n")
    assert not is_excerpt("0.6\n", "0.65\n")
    assert not is_excerpt("", "a\n\nb\n")


def rewrite(page):
    """Stale output gives way to the tables that were printed, or to all of it if it has none."""
    text = read(page)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for shown, printed in reversed(follow(page)):
            if not is_excerpt(shown.text, printed):
                tables = [part for part in printed.split("\n\n") if "──" in part]
                lines = ("\n\n".join(tables) or printed).splitlines()
                start, end = shown.span
                text = text[:start] + "".join(f"{line.rstrip()}\n" for line in lines) + text[end:]
        for picture in pictures_of(page):
            Image.open(picture.name).convert("RGB").quantize(128).save(picture, optimize=True)
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    plt.switch_backend("agg")
    plt.rcParams["savefig.dpi"] = PICTURE_DPI
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        rewrite(page)
