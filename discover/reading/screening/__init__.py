"""Which columns and values are measurements, and why the others are not."""
