"""Reading a workspace into a checkpoint, and working out what a step changed."""
