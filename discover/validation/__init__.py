"""A law set against data: bands, validation and plots."""
