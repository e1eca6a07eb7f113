"""Data that is no plain time series, and the evidence for each such layout."""
