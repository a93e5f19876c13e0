"""Reading texts from the files that users hold."""
