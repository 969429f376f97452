"""Pictures of results, drawn from their tables. Matplotlib is imported on first use."""
