"""Find the shortest law that predicts a set of measurements."""
