"""What may be claimed: the rows that are sealed before the search."""
