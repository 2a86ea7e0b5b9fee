/* The values that a problem field or a parameter may take. */
#pragma once

#include "record.h"

enum domain_kind { ANY_INTEGER, ANY_TEXT, FINITE };

struct domain {
    struct text name;
    enum domain_kind kind;
    struct value values;           /* Of a finite domain: a list. */
    struct names spellings;        /* Of each value. */
    struct names folded;           /* The same in lower case, unless two would then be equal. */
    struct value columns;          /* Of a table: a list of the names that expressions use. */
    const struct value *instances; /* Of a table: for each value, the list of its cells. */
};

/* A solver's problem fields, or its parameters. */
struct domains {
    const struct domain *items;
    struct names names;
    const char *label;     /* What a message calls one of them. */
    kbake_status unlisted; /* What it means if a caller gives a value that a finite domain lacks. */
};

void domains_read(struct reader *reader, data list, struct domains *domains);

/* The cells of a table's instance, or NULL if the value names none. */
const struct value *domain_instance(const struct domain *table, struct value value);

/* Puts the caller's values into `values`, in declared order and with their declared types. Text may be the caller's. */
bool domains_check(const struct domains *domains, const kbake_value *given, size_t count, struct value *values,
                   struct arena *arena, kbake_error *error);

/* Adds "name=value, ..." to a message. */
void domains_describe(const struct domains *domains, const struct value *values, kbake_error *error);
