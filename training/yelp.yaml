# A sentiment editor for the Yelp sentences of Shen et al. (2017), with the columns `text` and `label`.
# Nearly all of the time goes to the editor, which learns from every sentence. The VAE needs only a sample.
steps: 400
seed: 0
main_job: edit
hidden_size: 96
heads: 3
batch_tokens: 1500
rate: 32
max_texts: 15000
editor: scratch
editor_steps: 2300
label_column: label
language: en
card_note: >
  A sentiment editor for the Yelp sentences of Shen et al. (2017). Its training split has 179,000 sentences, not the
  published 444,000.
