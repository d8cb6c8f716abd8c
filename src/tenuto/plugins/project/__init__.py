"""What a project tells the model: instructions and skills."""
