"""The loop. Start with `loop.py`."""
