"""2,000 Yelp sentences, MiniLM and distilgpt2, beside LangVAE. See docs/pretrained.md."""
