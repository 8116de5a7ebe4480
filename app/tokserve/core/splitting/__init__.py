"""Cutting text into slices that fit a number of tokens."""
