"""`compare` puts clusters or runs side by side, and `sweep` runs a study over a grid of parameters."""
