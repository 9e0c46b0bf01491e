"""Transitions, batches and the memories that turn one into the other."""
