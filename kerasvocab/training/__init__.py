"""TextModel, and the pipelines that feed it."""
