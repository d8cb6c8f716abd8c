"""Permissions, shell analysis, the sandbox and checkpoints."""
