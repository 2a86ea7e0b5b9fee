"""What the importers of all libraries share: reading their files, and writing solver folders."""
