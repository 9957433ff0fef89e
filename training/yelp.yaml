# A sentiment editor for the Yelp sentences of Shen et al. (2017), with the columns `text` and `label`.
steps: 2400
seed: 0
hidden_size: 160
heads: 5
encoder_layers: 1
decoder_layers: 3
batch_tokens: 2400
encoder: scratch
rate: 56
latent_size: 64
mean_code_share: 0.3
label_column: label
language: en
card_note: >
  A sentiment editor for the Yelp sentences of Shen et al. (2017). Its training split has 179,000 sentences, not the
  published 444,000.
