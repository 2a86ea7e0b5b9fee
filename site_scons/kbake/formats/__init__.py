"""The files that `format=` makes of finished archives."""
