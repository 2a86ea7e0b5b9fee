"""MIOpen's kernel DB, which `format=kdb` writes."""
