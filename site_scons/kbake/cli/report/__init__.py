"""The page that `kbake report` writes."""
