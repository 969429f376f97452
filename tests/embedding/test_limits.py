"""Input past a limit is refused, within 2 GB."""

import sys

import pytest

import fastevals as fe
from tests.embedding import hosts
from tests.embedding.past_limits import PAST

PROGRAM = """
    import resource
    resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
    import fastevals as fe
    from tests.embedding.past_limits import PAST

    for name, call in PAST.items():
        try:
            call()
        except fe.InputError:
            print(name)
"""


def test_every_stated_limit_has_a_call():
    page = (hosts.ROOT / "docs" / "reference" / "limits.md").read_text(encoding="utf-8")
    stated = [line[2:] for line in page.splitlines() if line.startswith("| ")][2:]
    assert len(stated) == len(PAST)
    assert all(any(row.startswith(name) for row in stated) for name in PAST)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts mapped pages as data")
def test_each_is_refused():
    printed = hosts.finish(hosts.start(PROGRAM, PYTHONUTF8=1, OPENBLAS_NUM_THREADS=1))
    assert printed.splitlines() == list(PAST)


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ("Lines above", "100 lines above"),
        ("Characters in a row", "limit of 2 MB"),
        ("Lines of JSON", "first 1,000"),
    ],
)
def test_the_limits_of_text_files_are_named(limit, cause):
    with pytest.raises(fe.InputError, match=cause):
        PAST[limit]()
