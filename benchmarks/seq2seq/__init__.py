"""Tuning flan-t5-small and searching with it, beside Transformers' own loops."""
