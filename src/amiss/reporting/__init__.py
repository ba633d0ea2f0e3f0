"""Turns results into what people read: a summary, an evaluation, a report."""
