"""The default VAE beside MiniLM and TF-IDF, on queries that are labelled with their intents."""
