"""Pages, plots and model cards, filled from `../templates`."""
