"""Proposers for fields and many objects."""
