"""Saves a sweep's runs as they go, and resumes them."""
