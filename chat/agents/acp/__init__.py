"""The Agent Client Protocol driver. The `acp` library is slow to import, so `presets` does not use it."""
