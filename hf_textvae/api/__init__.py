"""Thin entry points: strings in, strings and arrays out."""
