"""Environments of every generation of gym, as agents need them."""
