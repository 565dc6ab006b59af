"""What only classification has: the label prior, its combination with the LLM, and the gate."""
