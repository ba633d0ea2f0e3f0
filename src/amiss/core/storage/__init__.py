"""Stores models and states: typed records, in a versioned archive that is written atomically."""
