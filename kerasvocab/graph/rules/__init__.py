"""The text rules in full: cleaning, splitting, stop words, added tokens and n-grams."""
