"""A study as one offline page."""
