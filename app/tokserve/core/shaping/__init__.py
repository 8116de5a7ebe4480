"""Bare ids become model input: truncation, the template of special tokens, and padding."""
