"""Loading, listing and checking plug-ins."""
