"""What each config does: data, model, training and evaluation, wired together."""
