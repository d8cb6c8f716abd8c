"""From files, variables and flags to Settings, and from those to an Agent."""
