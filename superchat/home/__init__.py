"""The home directory: its lock, its upgrades and its membership of a cluster."""
