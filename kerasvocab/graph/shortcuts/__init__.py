"""Quicker ways to the ids that the full rules give."""
