"""Helpers that import no model and no other package of this app."""
