"""Scores of state-space models, by the compiled Kalman filter."""
