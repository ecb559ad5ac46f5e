"""The verbs. Each imports the heavy libraries only once it has work for them."""
