"""What only generation has: the parts of an output, and which of them an input is likely to need."""
