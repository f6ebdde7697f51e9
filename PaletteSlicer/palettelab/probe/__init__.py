"""Probing: whether an encoder's features predict sex, age or a diagnosis better than reference features."""
