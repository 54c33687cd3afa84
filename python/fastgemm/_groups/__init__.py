"""Weights in scale groups: how files describe them, and how they are packed."""
