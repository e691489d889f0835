"""Which learner loses the fewest recoveries while it learns."""
