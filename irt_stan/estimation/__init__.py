"""Stan data, engines and methods. `fitting.fit` is the way in."""
