# A sentiment editor for the Yelp sentences of Shen et al. (2017), with the columns `text` and `label`.
minutes: 10
rate: 56
latent_size: 64
mean_code_share: 0.3
label_column: label
