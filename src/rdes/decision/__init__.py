"""Who gives the final answer: the LLM, the label prior, or the two combined."""
