"""Writing a SavedModel, and scoring files with one."""
