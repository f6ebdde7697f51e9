"""The texture study: the NGF of recipes' variants over a cohort, and of its real contrasts."""
