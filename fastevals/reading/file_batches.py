from fastevals.reading.batches import FileBatches

__all__ = ["FileBatches"]
