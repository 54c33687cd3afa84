"""Layers, which pack their weights once and are then called many times."""
