"""What evaluation tools write, read as a long table."""
