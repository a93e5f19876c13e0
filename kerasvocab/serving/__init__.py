"""From a model, new or old, to one SavedModel."""
