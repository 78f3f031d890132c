"""Draws a run as timelines. Pods and nodes that changed get a lane, and the others are only counted.

The data flows through these modules in order. `analysis` builds a track for each pod, node and job that changed
(`tracks`, `pod_tracks`, `node_tracks`). `panels` groups the tracks into `lanes`. `layout` turns the lanes into a
`figure` of bars and text, which `svg` or `chart` (Altair) renders. `moment` serves the notebook's slider.
"""
