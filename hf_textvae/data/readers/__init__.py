"""Turning data into rows. `formats.READERS` lists the formats of files, and `layouts.LAYOUTS` their arrangements."""
