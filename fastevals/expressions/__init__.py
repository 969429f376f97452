"""Arithmetic that users write as text. It is parsed, and never executed."""
