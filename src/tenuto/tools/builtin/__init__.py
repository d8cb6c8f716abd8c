"""The tools that Tenuto ships. `toolset.py` puts them together."""
