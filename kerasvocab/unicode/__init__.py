"""Character tables, Python patterns as RE2, and tokens as bytes."""
