"""Answers as pictures and text. Nothing here needs a widget library."""
