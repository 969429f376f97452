from fastevals.results.result import Record

__all__ = ["Record"]
