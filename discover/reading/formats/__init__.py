"""From the bytes of each file format to tables or named arrays."""
