/* Prints -1, 0 or 1 for each pair of versions among its arguments. */
#include <stdio.h>

#include "../src/version_order.h"

int main(int count, char **words) {
    for (int n = 1; n + 1 < count; n += 2) {
        const int order = version_compare(words[n], words[n + 1]);
        printf("%d\n", (order > 0) - (order < 0));
    }
    return 0;
}
