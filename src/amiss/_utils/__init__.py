"""Small helpers that know nothing of anomalies."""
