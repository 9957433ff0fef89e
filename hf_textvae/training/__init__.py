"""One Accelerate loop for every model, with its objective, rate control, optimiser and run folder."""
