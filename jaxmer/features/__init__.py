"""Pretrained weights, and the inputs that each kind of model takes."""
