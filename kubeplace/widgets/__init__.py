"""Live notebook widgets: events in, pictures out."""
