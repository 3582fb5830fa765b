"""Corpora, tokens, vocabularies and splits."""
