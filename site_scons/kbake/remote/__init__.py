"""The cache that several trees share, and the cluster that compiles for a build."""
