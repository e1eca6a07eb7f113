"""What a program is: expressions, modules, edits, the prefix code and lowering to equations."""
