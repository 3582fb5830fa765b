"""Trained models in use, apart from their training."""
