"""Fitting correlated factors: `mml` in NumPy, and draws by stan/factors.stan."""
