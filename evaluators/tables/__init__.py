"""Tables: one column as a formula of the others."""
