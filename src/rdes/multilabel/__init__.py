"""What only texts with several labels have: a chance for each label, and candidates that cover the likely ones."""
