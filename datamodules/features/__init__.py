"""A corpus's features, and the cache that keeps them."""
