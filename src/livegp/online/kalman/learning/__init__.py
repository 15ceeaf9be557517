"""Hyperparameters and inducing points, renewed from remembered rows between the filter's steps."""
