"""Seeded random scenarios, written as a user would type them: before the API server has added anything."""
