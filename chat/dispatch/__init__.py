"""The dispatch service: it runs each stored turn on its agent."""
