"""Reading an old script for its cleaning and padding. Nothing in it is run."""
