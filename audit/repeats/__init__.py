"""Copies, told from independent data by their noise."""
