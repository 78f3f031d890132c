"""The public functions and what they return: data that can show itself."""
