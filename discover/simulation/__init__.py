"""`simulate`: free runs of laws with states, and predictions of those without."""
