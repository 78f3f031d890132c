"""What the scheduler caches between pods, and when it invalidates that.

Start with `state.py`, which holds the caches and invalidates them. `opt_in.py` is how a plugin declares what may be
cached.
"""
