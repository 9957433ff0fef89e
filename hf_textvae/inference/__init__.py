"""Batched decoding and scoring, latent operations, and our pipeline."""
