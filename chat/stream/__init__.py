"""The actions that write messages, topics and deliveries."""
