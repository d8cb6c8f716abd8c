"""What confines a command."""
