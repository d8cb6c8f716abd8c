"""Which calls may run. These are decisions only, with no I/O."""
