"""What `mejaj serve` runs: a page, a JSON API and live listening, behind one guard."""
