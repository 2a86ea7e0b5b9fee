/* Prints a solution as `kbake select --json` does, byte for byte. */
#pragma once

#include <kbake.h>
#include <stdio.h>

void print_solution(FILE *file, const kbake_solution *solution);

/* A JSON string in ASCII, or null. */
void print_string(FILE *file, const char *string);
