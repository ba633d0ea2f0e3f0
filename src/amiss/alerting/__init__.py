"""Turns the scores of streams into incidents and outages, for files and the monitor alike.

    When an incident opens and closes    budget, policy
    What it holds, and when it is told   tracker, paging, examples
    Groups that send nothing             silence
    Several groups at once               outages, suspects, ranking, moves, calls

`docs/methods/streams.md` and `docs/methods/causes.md` explain the methods.
"""
