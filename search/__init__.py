"""What to try next: the survey that fixes the protocol, proposers and the beam."""
