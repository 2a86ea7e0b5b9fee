"""`kbake import`: the files of MIOpen, Tensile and hipBLASLt, as declarations."""
