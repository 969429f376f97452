from fastevals.reading.batches import Batches, Place, read_ahead, regrouped

__all__ = ["Batches", "Place", "read_ahead", "regrouped"]
