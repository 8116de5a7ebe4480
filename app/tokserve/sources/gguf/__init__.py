"""GGUF files, of which only the header is read, and the models that Ollama keeps in them."""
