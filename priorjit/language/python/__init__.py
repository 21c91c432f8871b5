"""Declarations written in Python, as the syntax trees that their text would give."""
