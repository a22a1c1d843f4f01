"""Issuing and serving the webhook's certificates."""
