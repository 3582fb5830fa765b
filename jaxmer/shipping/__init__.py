"""Trains the models that come with jaxmer, and writes their cards from measured figures."""
