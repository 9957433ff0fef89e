"""Changing some words of a text and keeping the rest."""
