"""Proposers for the experiment around a law: sensors, delays, hidden dynamics, doses and maps."""
