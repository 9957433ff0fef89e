# What `textvae demo` trains. It leaves its synthetic corpus in run/reviews.jsonl.
minutes: 2
encoder: scratch
rate: 12
latent_size: 24
label_column: sentiment
editor: none
