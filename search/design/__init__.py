"""The choice of the next experiment."""
