# A likelihood VAE for the Penn Treebank (Mikolov's preprocessing).
steps: 7200
seed: 0
tokenizer: words
mixer: lstm+attention
hidden_size: 256
heads: 8
encoder_layers: 1
decoder_layers: 2
batch_tokens: 2048
learning_rate: 0.012
muon_learning_rate: 0.02
spelling_learning_rate: 0.015
dropout: 0.2
word_dropout: 0.08
weight_decay: 0.12
calibrate: true
latent_size: 32
encoder: scratch
rate: 6.8
free_bits: 0.05
no_code_share: 0
mean_code_share: 0
language: en
card_note: >
  The Penn Treebank as prepared by Mikolov et al., with its own 10,000 words. Each sentence is scored alone, with its end
  counted. Unlike the papers, training drops repeated sentences, and the softmax also covers a start and a padding token.
