"""Backing up and restoring a home directory as one archive."""
