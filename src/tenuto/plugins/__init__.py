"""Capabilities that attach to a run without the loop knowing of them."""
