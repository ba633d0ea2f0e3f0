"""Waveforms: where their behaviour changes, and whether they still look like a normal recording."""

from amiss.signals.spectrum import SstStream, sst

__all__ = ["SstStream", "sst"]
