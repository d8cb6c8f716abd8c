"""One file a command. Each has a click `command`, which `tenuto.cli.group` loads by name."""
