"""Read a log in layers: envelopes hold a record, which holds a message."""
