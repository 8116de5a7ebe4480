"""A conversation becomes a prompt and its ids."""
