"""Sending requests and receiving replies."""
