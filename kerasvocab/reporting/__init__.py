"""The figures and pictures for choosing a vocabulary size and a max_len."""
