"""The interactive notebook widgets. Python renders all markup, and small scripts send back the user's actions.

`explore.py` is the entry point. It returns an `Explorer` (`explorer.py`) for a cluster, or a `Timeline` (`timeline.py`)
for a run. Read `what_if.py` for how the explorer keeps its edits. `player.py` plays a run inside it, and `intake.py`
takes what the user pastes or uploads.
"""
