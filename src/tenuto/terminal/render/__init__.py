"""Text and events as styled lines."""
