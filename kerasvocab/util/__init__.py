"""Files, progress and threads: plumbing that knows nothing of text."""
