"""Keeps compiled programs in step with a user's code."""
