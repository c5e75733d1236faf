"""Database writes for channels. Each action is idempotent and runs in one transaction."""
