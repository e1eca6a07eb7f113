"""The commands that hand a law on: as a page, or as code."""
