"""Sending a channel's deliveries, reactions, typing indicators and previews."""
