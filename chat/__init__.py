"""The stream of messages, and the agents that answer them."""
