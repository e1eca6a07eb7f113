"""The commands that list, check and sample extensions."""
