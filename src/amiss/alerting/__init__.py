"""From evidence to incidents, silences and outages. A check and the monitor both decide by this code."""
