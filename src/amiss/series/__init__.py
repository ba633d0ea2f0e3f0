"""Each metric against its own past: the forecaster, the peaks that it usually reaches, and its habits."""
