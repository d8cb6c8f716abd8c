"""One conversation, as every front end drives it and describes it."""
