"""The containers in which rows and graphs reach a detector."""
