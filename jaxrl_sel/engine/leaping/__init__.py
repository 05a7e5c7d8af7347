"""Leaping: the counts of many steps under a fixed policy, drawn without taking the steps."""
