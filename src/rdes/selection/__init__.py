"""Selectors: which demonstrations an input gets."""
