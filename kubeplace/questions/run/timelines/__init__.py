"""A run as a picture. Ink goes to what changed, and what did not is a count.

`story` gathers what changed, `panels` chooses the lanes, and `layout` turns them into bars and text. Those are drawn
by `still` as SVG, and by `chart` with Altair.
"""
