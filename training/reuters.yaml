# Headlines for the leads of Reuters-21578 stories, with the columns `document` and `summary`. It needs peft.
task: caption
steps: 340
seed: 0
source_column: document
text_column: summary
decoder: distilbert/distilgpt2
decoder_tuning: lora
lora_rank: 16
tuning_learning_rate: 0.0002
hidden_size: 64
heads: 2
encoder_layers: 1
batch_tokens: 200
learning_rate: 0.003
muon_learning_rate: 0.005
dropout: 0.1
label_smoothing: 0
language: en
card_note: >
  The task is derived from Reuters-21578 (research use only): a story's first paragraph, and its headline in lower case.
  No paper reports on it. The yardstick is the paragraph's first words, as many as score best on validation: 13
  words, with a ROUGE-L of 28.4 on the test split.
