"""Reading a tool call's arguments, and what a call may start."""
