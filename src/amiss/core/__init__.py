"""What every other package builds on: arrays and kernels, records and their files, calibration, and columns."""
