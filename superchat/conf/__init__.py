"""What the settings module reads from the environment."""
