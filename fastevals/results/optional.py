"""Importing what only an extra installs."""

import importlib
from typing import Any


def optional_import(module: str, package: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs the package {package}: pip install {package}"
        ) from error
