"""One file for each built-in kind of data, named for its layout."""
