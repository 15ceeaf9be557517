"""Regression on more rows than exact inference can take: the choice between inducing points and neighbours."""
