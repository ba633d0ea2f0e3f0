"""Checks batches against a model, and holds all the state of a run."""
