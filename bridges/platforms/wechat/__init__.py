"""The three WeChat transports, one package each, and their shared modules."""
