"""From an old tokenizer and its model to one TextModel."""
