"""Inference under likelihoods that are not Gaussian. Latent values are arrays of shape ``(functions, rows)``."""
