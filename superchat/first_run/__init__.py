"""First-run setup: creating the owner, then the first agent."""
