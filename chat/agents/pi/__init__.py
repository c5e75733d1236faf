"""The driver for pi, over its RPC mode."""
