"""One file a command. Each has a click `command`, which `tenuto.cli.main` loads by name."""
