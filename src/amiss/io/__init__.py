"""Reading what users bring, and writing results, models and state."""
