"""Run folders on disk: what is in out/, and how it is replaced."""
