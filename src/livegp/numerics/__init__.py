"""Mathematics on plain arrays: compilation, linear algebra, the evidence and Fisher scoring."""
