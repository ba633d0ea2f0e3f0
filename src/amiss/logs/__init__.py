"""The kind `log`: events, their templates, the numbers in those, and how often each comes."""
