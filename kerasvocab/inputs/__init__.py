"""Texts, rows and labels as users hold them, turned into tensors."""
