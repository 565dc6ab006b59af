"""Selectors choose each input's demonstrations."""
