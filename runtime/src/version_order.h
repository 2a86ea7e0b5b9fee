/* Orders a package's versions as PEP 440 does, with the nightlies and tildes that docs/packaging.md describes. */
#pragma once

/* Negative if `a` is older, zero if they are the same version, and positive if `a` is newer. */
int version_compare(const char *a, const char *b);
