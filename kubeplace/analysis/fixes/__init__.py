"""The search for changes that get a pod placed.

Each kind of change is a function from a `Situation` to `Step`s. `search` combines them, least harmful first,
and `trial` puts each combination to the scheduler.
"""
