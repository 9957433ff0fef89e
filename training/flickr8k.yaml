# A captioner for Flickr8k, on the features of a frozen DINOv2-small.
task: caption
steps: 1800
seed: 0
encoder: facebook/dinov2-small
vocab_size: 4000
hidden_size: 192
heads: 6
decoder_layers: 3
batch_tokens: 3456
dropout: 0.22
word_dropout: 0.15
weight_decay: 0.2
language: en
card_note: >
  Flickr8k (Hodosh et al. 2013) with its official splits, on copies of the photographs resized to 224 by 224 pixels. No
  other captions were used. BLEU-4 is sacreBLEU's, with its brevity penalty, in lower case, without punctuation and against
  five references. Papers differ in their tokenizers, their image encoders and their use of that penalty.
