"""The optimistic planner, and the published algorithms that are presets of it."""
