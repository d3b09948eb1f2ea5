"""Readers that map a known corpus layout to rows."""
