"""Figures, as Plotly's JSON, for a report and for `amiss.plot`."""
