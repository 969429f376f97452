from fastevals.studies._without_rows import state_in, stored_subject

__all__ = ["state_in", "stored_subject"]
