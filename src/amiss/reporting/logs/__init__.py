"""How a log is told of and drawn."""
