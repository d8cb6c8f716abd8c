"""The checks behind `tenuto doctor`."""
