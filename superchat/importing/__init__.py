"""Importing configuration files and the settings of pi projects."""
