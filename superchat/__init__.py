"""Settings, sign-in, first run and the commands that span both apps."""

__version__ = "0.2.0"
