"""The operators whose custom resources make pods. Each has its schema, its pod sets and its controller."""
