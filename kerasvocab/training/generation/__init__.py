"""The parts of `Generate`: how a model scores the next token, and how one is chosen."""
