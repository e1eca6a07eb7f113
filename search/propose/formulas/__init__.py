"""Rates and energies that no list holds, for time series."""
