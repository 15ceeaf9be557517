"""Backtests: score a model beside simple baselines on the same rows."""
