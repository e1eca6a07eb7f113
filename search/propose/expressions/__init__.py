"""The search over expressions. `explorer.search` is its entry point."""
