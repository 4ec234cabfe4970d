"""From a table of cells, whatever file it came from, to samples in the tidy log's columns and units."""
