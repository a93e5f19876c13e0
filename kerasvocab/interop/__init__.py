"""Other tools' files and objects, read as data."""
