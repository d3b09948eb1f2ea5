"""Readers that map a known corpus layout to rows. Each is listed in `mejaj.core.components.corpora`."""
