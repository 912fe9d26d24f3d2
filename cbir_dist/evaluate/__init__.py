"""Scoring the papers' methods and the recipes on labelled pictures."""
