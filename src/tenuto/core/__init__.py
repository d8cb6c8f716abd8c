"""Messages, events, state and the protocols that the other packages meet at. No I/O."""
