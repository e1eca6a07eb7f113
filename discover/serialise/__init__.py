"""Records as JSON trees, in today's format and from the earlier ones."""
