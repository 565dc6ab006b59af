"""A trained model: its parts, how it is fitted, and how it is stored."""
