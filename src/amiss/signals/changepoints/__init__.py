"""Finds where a finished series changes its behaviour.

The default method has three parts: `costs` say what a split gains, `significance` says whether that is enough, and
`binseg` searches for the splits that pass. `auto` puts them together.
"""
