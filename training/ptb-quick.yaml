# A likelihood VAE for the Penn Treebank (Mikolov's preprocessing) in 20 CPU-minutes.
steps: 2200
seed: 0
tokenizer: words
hidden_size: 192
heads: 6
encoder_layers: 1
decoder_layers: 3
batch_tokens: 2048
dropout: 0.05
word_dropout: 0.05
weight_decay: 0.15
spelling_learning_rate: 0.015
latent_size: 32
encoder: scratch
rate: 6.6
no_code_share: 0
mean_code_share: 0
language: en
card_note: >
  The Penn Treebank as prepared by Mikolov et al., with its own 10,000 words. Each sentence is scored alone, with its end
  counted. Unlike the papers, training drops repeated sentences, and the softmax also covers a start and a padding token.
