"""How tools are run."""
