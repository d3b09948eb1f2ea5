"""Model folders: their configs and cards, saving, loading and the Hub."""
