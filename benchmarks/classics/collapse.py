"""Posterior collapse and its remedies."""

from hf_textvae_options import flag

from .runs import chart, effort, print_row

MINUTES = 1.5
# The textbook objective: every text is decoded from a draw of its own code.
SHARED = {"latent_size": 32, "no_code_share": 0, "mean_code_share": 0}
ANNEALED = {"kl_schedule": "linear"}
REMEDIES = {
    "Plain VAE": {"kl_weight": 1},
    "Annealing": ANNEALED,
    "Cyclical annealing": {"kl_schedule": "cyclical"},
    "Free bits": {"kl_weight": 1, "free_bits": 0.25},
    "Word dropout": ANNEALED | {"word_dropout": 0.4},
    "LSTM with word dropout": ANNEALED | {"word_dropout": 0.4, "mixer": "lstm", "encoder_mixer": "lstm"},
    "Dilated convolutions": ANNEALED | {"mixer": "convolution"},
    "Window of two a block": ANNEALED | {"window": 2},
    "Feed-forward": ANNEALED | {"mixer": "feedforward", "window": 2},
    "Code only": ANNEALED | {"mixer": "code-only"},
    "Rate 8": {"rate": 8},
    "Rate 20": {"rate": 20},
}


def as_flags(options):
    return f"`{' '.join(f'{flag(name)} {value}' for name, value in options.items())}`"


def compare(runs):
    print(f"All have {as_flags(SHARED)}.\n")
    print_row("Remedy", "Options", "Steps in CPU-minutes", "NLL", "KL", "`latent_gain`", "Verdict", header=True)
    found = {}
    for name, options in REMEDIES.items():
        model = runs.trained(name, **SHARED, **options)
        found[name] = figures = runs.test_figures(name, model)
        numbers = (f"{figures[key]:.1f}" for key in ("nll", "kl", "latent_gain"))
        print_row(name, as_flags(options), effort(model), *numbers, figures["verdict"])
    axes = chart("Negative ELBO, nats a text", "", (6.4, 4.4))
    reconstruction, kl = ([figures[key] for figures in found.values()] for key in ("reconstruction_loss", "kl"))
    axes.barh(list(found), kl, label="KL: what the code carries")
    axes.barh(list(found), reconstruction, left=kl, color="lightgrey", label="Reconstruction loss")
    axes.invert_yaxis()
    axes.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    return axes.figure
