from fastevals.reading.text import types_of_batches as choose_schema

__all__ = ["choose_schema"]
