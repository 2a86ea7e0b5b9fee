"""`kbake import`: MIOpen's and Tensile's files, as declarations."""
