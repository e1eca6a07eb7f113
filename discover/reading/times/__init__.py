"""From what a time column holds to one rising time for each row."""
