"""Copies among videos and among documents. They are compared whole, and never with photos."""
