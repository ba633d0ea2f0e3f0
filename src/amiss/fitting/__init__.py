"""Learns a model from normal data, or from the data to be scanned."""
