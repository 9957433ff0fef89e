"""Whether the verdict is true, and whether its advice helps."""
