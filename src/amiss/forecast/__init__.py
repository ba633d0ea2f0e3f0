"""Each metric against its own past: its expected value and range at each moment, and how far off it is."""
