"""Where proposals are fitted: on threads, or on Ray."""
