"""Tables of independent rows: numbers, categories and text, judged together at one rate."""
