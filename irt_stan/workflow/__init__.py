"""The verbs. `run`, `fit` and `compare` import heavy libraries only once they have work to do."""
