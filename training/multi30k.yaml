# A German to English translator for Multi30k, with the columns `de` and `en`.
task: caption
steps: 2200
seed: 0
source_column: de
text_column: en
vocab_size: 7800
hidden_size: 128
heads: 4
encoder_layers: 2
decoder_layers: 2
batch_tokens: 2304
dropout: 0.1
word_dropout: 0.05
weight_decay: 0.1
language: en
card_note: >
  German to English on Multi30k (Elliott et al. 2016), trained on its 29,000 pairs alone and tested on the 2016 split. The
  model reads and writes raw, cased text, and sacreBLEU lowers the case afterwards. Papers that score their own tokenized
  text are not exactly comparable.
