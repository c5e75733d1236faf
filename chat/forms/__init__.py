"""Validation that the admin, first run and configuration files share."""
