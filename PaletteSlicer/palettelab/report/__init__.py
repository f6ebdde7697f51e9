"""The tables, figures and page that reports are made of."""
