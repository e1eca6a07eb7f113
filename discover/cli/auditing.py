"""The commands that seal data and open it."""
