"""Which rows of a time series are scored."""
