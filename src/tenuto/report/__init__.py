"""What people make of recorded runs: replays, statistics, trajectories and the HTML report."""
