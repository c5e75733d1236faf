"""Access control: only the owner, authenticated by cookie or token, with a valid Host and Origin."""
