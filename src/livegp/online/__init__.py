"""Models that learn one row at a time, and what they share."""
