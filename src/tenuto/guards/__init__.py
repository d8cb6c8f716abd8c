"""One file for each guard. A guard is a pure function of state and a clock reading."""
