"""Formulas in a normal form, their code and their units."""
