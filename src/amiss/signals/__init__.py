"""Waveforms: where their behaviour changes, and whether they still look like a normal recording."""
