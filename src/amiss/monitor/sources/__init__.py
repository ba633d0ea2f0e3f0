"""Fetches the monitor's rows: from Prometheus, SQL, a log, standard input or this machine."""
