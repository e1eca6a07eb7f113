"""Planning experiments, and taking in their results."""
