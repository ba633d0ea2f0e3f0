"""The live page: what the monitor believes, with buttons for the answers."""
