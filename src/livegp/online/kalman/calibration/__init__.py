"""Correct the filter's mean and band by its own errors, at each horizon."""
