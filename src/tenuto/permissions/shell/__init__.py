"""What a shell command would do, judged from its text."""
