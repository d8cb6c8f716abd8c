"""What messages carry, and how a program stores them."""
