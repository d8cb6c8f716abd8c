"""The terminal app. It reads events and calls `Run`, and knows nothing else of the loop."""
