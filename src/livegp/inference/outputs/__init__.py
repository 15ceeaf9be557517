"""Several outputs as mixtures of shared latent functions. Targets are ``(rows, outputs)``, NaN where unseen."""
