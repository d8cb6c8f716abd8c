"""What a run may still spend, in time, money and tokens."""
