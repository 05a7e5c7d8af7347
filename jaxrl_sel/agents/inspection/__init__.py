"""Looking inside a run: its episodes, and what its agent believes."""
