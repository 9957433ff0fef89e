"""Likelihood, use of the latent, text metrics and the verdict."""
