"""Learn from independent items that a label marks, so that their like is found far better."""
