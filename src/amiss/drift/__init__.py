"""Whether a batch of independent items has moved as a whole, though no single item need be odd."""
