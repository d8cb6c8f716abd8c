"""Answers that must fit a type or a schema."""
