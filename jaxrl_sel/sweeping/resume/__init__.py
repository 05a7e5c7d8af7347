"""Saves a sweep's runs as they go, and carries on from them."""
