"""Times an archive's candidates on a device, and writes the winners as tuning rows."""
