"""The catalogue of a music library: keeping it up to date, its tables and pages, and searches."""
