"""Correlated factors, integrated out without a full grid and without CmdStan."""

from irt_stan.model.factors.tables import correlation_table, factor_table

__all__ = ["correlation_table", "factor_table"]
