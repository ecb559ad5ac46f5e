"""run.toml as frozen, validated types. docs/run-toml.md describes every key."""
