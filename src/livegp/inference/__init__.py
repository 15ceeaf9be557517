"""Batch inference as plain functions of arrays. Every method ends in a `Posterior`."""
