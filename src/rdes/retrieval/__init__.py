"""Finding the examples and labels that suit an input, without an LLM."""
