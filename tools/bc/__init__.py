"""Clone behaviour from demonstrations."""
