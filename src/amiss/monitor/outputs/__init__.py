"""Tells of incidents: on the terminal, in a file, to a webhook, to Alertmanager and on `/metrics`."""
