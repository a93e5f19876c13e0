"""All that decides an id, and the files that hold it."""
