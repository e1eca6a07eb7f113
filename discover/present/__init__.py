"""Laws and studies as text, JSON and code."""
