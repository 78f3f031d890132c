"""Replace all that is private in a cluster, so that it can be shared and still gives the same answers.

`public` lists what may stay, and `aliases` replaces every other word. `objects` applies that to the fields of a
manifest, `expressions` to CEL, and `whole_cluster` to a store with its settings and notes.
"""
