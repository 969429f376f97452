from fastevals.reading.paths import Location

__all__ = ["Location"]
