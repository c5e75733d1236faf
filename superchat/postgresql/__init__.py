"""Django's PostgreSQL backend, with text sanitizing, timeouts and pool management."""
