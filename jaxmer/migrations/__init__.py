"""Upgrades what earlier releases stored, on opening. No other module knows an older format."""
