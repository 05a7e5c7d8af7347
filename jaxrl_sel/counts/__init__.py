"""What a learner has seen, as counts and sums. Only this package knows how they are stored."""
