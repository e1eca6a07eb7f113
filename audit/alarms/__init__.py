"""Checks that run on every selected program."""
