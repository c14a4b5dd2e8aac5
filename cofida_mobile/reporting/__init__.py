"""HTML pages, plots and CSV files."""
