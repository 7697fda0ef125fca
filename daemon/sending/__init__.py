"""How commands and agents reach a daemon."""
