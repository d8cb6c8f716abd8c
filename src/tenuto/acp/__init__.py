"""`tenuto acp`: a front end for editors, over the Agent Client Protocol."""
