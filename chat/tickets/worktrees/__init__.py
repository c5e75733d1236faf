"""A ticket's directory and its git operations. The functions in this package block."""
