"""Recipes inside other trainers. Each module imports its library, which is an extra."""
