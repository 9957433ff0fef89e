"""The classic models beside ours, at equal time."""
