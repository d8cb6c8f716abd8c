"""The parts of State. Each applies events to what it holds."""
