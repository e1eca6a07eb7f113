"""A law in the formats of other tools."""
