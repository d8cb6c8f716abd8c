"""How the history is kept within the context window."""
