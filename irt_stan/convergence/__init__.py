"""Whether a sampler or an approximation has found the posterior."""
