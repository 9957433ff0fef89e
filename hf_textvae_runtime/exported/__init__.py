"""An exported folder, and the models that run its graphs."""
