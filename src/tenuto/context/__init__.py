"""Keeping the history inside the window, cheapest step first."""
