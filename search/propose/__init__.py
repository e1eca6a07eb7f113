"""Proposers for time series and tables of couplings."""
