"""One file for each format or layout. Each turns it into rows, and `formats.READERS` lists the formats."""
