"""How readings relate to the Gaussian process beneath them, for batch and streaming models alike."""
