"""The parts and the symmetries of a law."""
