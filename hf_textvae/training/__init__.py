"""One run for every task: `train.py` is its outline, and `trainer.py` its loop."""
