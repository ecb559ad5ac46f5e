"""Saved tables in, a self-contained page out. Nothing here fits anything."""
