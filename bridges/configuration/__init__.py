"""Creating and changing channels: forms, configuration files and logins."""
