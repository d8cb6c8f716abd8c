"""`tenuto run` and `tenuto resume`."""
