"""Tabular learners that keep no counts, and learn from each step's temporal difference."""
