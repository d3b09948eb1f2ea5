"""What a run over calls gives: tables, TextGrids and a report."""
