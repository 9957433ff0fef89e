"""Files to rows to tokens to batches."""
