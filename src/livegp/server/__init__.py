"""A run's live page, JSON API and metrics, over HTTP."""
