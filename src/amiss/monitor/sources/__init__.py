"""Fetches the monitor's rows: from Prometheus, SQL, standard input or this machine."""
