"""`MultiOutputGP`."""
