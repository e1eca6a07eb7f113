"""The grammar of fields and many objects. Each term is written once, as an expression."""
