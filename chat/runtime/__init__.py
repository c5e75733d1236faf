"""Transactions, change notifications, leases, thread pools and service supervision."""
