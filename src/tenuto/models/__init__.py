"""One adapter for each wire API."""
