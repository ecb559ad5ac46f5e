"""Judgements of a fit: draws or tables in, tables and verdicts out."""
