from fastevals.reading.sources import beyond

__all__ = ["beyond"]
