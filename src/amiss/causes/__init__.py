"""Which group started it: outages of several groups, and their suspects."""
