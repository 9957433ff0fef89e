# A VAE whose latent keeps MiniLM's sense of similarity, for the sentences of STS-B.
steps: 700
seed: 0
main_job: search
encoder: sentence-transformers/all-MiniLM-L6-v2
meaning_size: 0
latent_size: 128
rate: 40
hidden_size: 96
heads: 3
decoder_layers: 2
batch_tokens: 1500
projection_learning_rate: 0.0005
language: en
card_note: >
  Trained on the sentences of the STS benchmark's training split (Cer et al. 2017), without their scores.
