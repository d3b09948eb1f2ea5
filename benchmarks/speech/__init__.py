"""How well the speech recipes and the built-in models score."""
