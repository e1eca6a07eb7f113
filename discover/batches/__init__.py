"""One search for each of many files, and one table of the results."""
