"""Files that are written under another name first, so that a failure spoils nothing."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def draft_in(folder: Path, suffix: str) -> Iterator[Path]:
    """A new, hidden name. A file that still has it is removed at the end."""
    draft = folder / f".{uuid.uuid4().hex}{suffix}"
    try:
        yield draft
    finally:
        with suppress(OSError):
            draft.unlink()
