"""The units of rewards, and a run's exact totals in them."""
