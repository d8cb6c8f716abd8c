"""The tools that read and search files."""
