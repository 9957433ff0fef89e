"""One file for each job in a VAE's latent space."""
