"""The user's own equations and restrictions, from text to `Knowledge`."""

from discover.physics.restrictions import declared_factors, knowledge

__all__ = ["declared_factors", "knowledge"]
