"""Decoding a few ids at a time, with the state in the caller's hands."""
