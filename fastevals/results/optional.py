from fastevals._errors import optional_import

__all__ = ["optional_import"]
