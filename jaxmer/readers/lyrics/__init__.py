"""Lyrics, plain and synchronized, and the text around them that nobody sings."""
