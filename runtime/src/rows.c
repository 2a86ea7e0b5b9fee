#include "rows.h"

enum { LEAF_ROWS = 6 };

static bool is_filled(const struct row *row, size_t field) { return row->cells[field].kind != VALUE_NONE; }

uint64_t rows_hash(const struct rows *rows, const struct row *shape, const struct value *values,
                   const bool *is_measured) {
    uint64_t hash = 0;
    for (size_t n = 0; n < rows->field_count; n++) {
        if (is_filled(shape, n))
            hash = is_measured && is_measured[n] ? hash_integer(hash, n) : hash_value(hash + n, values[n]);
    }
    return hash;
}

bool rows_match(const struct rows *rows, const struct row *row, const struct row *shape, const struct value *values,
                const bool *is_measured) {
    for (size_t n = 0; n < rows->field_count; n++) {
        if (is_filled(row, n) != is_filled(shape, n))
            return false;
        if (is_filled(row, n) && !(is_measured && is_measured[n]) && !value_equal(row->cells[n], values[n]))
            return false;
    }
    return true;
}

static bool list_shapes(struct rows *rows, struct arena *arena, kbake_error *error) {
    bool *ignores_values = ARENA_NEW(arena, bool, rows->field_count, error);
    struct table table;
    if (!ignores_values || !table_create(&table, arena, rows->count, error))
        return false;
    for (size_t n = 0; n < rows->field_count; n++)
        ignores_values[n] = true;
    size_t capacity = 0;
    for (size_t n = 0; n < rows->count; n++) {
        const struct row *row = &rows->items[n];
        const uint64_t hash = rows_hash(rows, row, row->cells, ignores_values);
        size_t shape = table_first(&table, hash);
        while (shape != NOT_FOUND && !rows_match(rows, rows->shapes[shape], row, row->cells, ignores_values))
            shape = table_next(&table, shape);
        if (shape != NOT_FOUND)
            continue;
        rows->shapes = (const struct row **)arena_grow(arena, (void *)rows->shapes, rows->shape_count, &capacity,
                                                       sizeof(void *), error);
        if (!rows->shapes)
            return false;
        rows->shapes[rows->shape_count] = row;
        table_add(&table, hash, rows->shape_count++);
    }
    return true;
}

/* Sets a box's bounds, and gives its widest axis, or NOT_FOUND if all its rows are at one point. */
static bool measure_box(struct box *box, const struct nearest *nearest, size_t *widest, struct arena *arena,
                        kbake_error *error) {
    int64_t *lows = ARENA_NEW(arena, int64_t, 2 * nearest->axis_count, error);
    if (!lows)
        return false;
    int64_t *highs = lows + nearest->axis_count;
    uint64_t width = 0;
    *widest = NOT_FOUND;
    for (size_t axis = 0; axis < nearest->axis_count; axis++) {
        const size_t field = nearest->axes[axis];
        if (!is_filled(box->rows[0], field)) { /* An empty cell is at no distance from any value. */
            lows[axis] = INT64_MIN;
            highs[axis] = INT64_MAX;
            continue;
        }
        lows[axis] = INT64_MAX;
        highs[axis] = INT64_MIN;
        for (size_t n = 0; n < box->row_count; n++) {
            const int64_t value = box->rows[n]->cells[field].integer;
            lows[axis] = value < lows[axis] ? value : lows[axis];
            highs[axis] = value > highs[axis] ? value : highs[axis];
        }
        if ((uint64_t)highs[axis] - (uint64_t)lows[axis] > width) {
            width = (uint64_t)highs[axis] - (uint64_t)lows[axis];
            *widest = axis;
        }
    }
    box->lows = lows;
    box->highs = highs;
    return true;
}

/* Cuts at the middle of the axis. That needs no sorting, and an axis can be halved only 64 times. */
static void split_box(struct box *box, size_t axis, size_t field) {
    const int64_t middle = box->lows[axis] + (int64_t)(((uint64_t)box->highs[axis] - (uint64_t)box->lows[axis]) / 2);
    size_t low_count = 0;
    for (size_t n = 0; n < box->row_count; n++) {
        const struct row *row = box->rows[n];
        if (row->cells[field].integer <= middle) {
            box->rows[n] = box->rows[low_count];
            box->rows[low_count++] = row;
        }
    }
    box->halves[0] = (struct box){.rows = box->rows, .row_count = low_count};
    box->halves[1] = (struct box){.rows = box->rows + low_count, .row_count = box->row_count - low_count};
}

static bool build_tree(struct box *root, const struct nearest *nearest, struct arena *arena, kbake_error *error) {
    for (struct box *box = root; box; box = box->next) {
        size_t axis;
        if (!measure_box(box, nearest, &axis, arena, error))
            return false;
        if (box->row_count <= LEAF_ROWS || axis == NOT_FOUND)
            continue;
        box->halves = ARENA_NEW(arena, struct box, 2, error);
        if (!box->halves)
            return false;
        split_box(box, axis, nearest->axes[axis]);
        box->halves[0].next = &box->halves[1];
        box->halves[1].next = box->next;
        box->next = &box->halves[0];
    }
    return true;
}

/* An arch's own rows and its borrowed ones are in different trees. */
static size_t find_tree(const struct rows *rows, const struct row *row, uint64_t hash, const bool *is_measured) {
    size_t n = table_first(&rows->trees_by_cells, hash);
    for (; n != NOT_FOUND; n = table_next(&rows->trees_by_cells, n)) {
        const struct row *other = rows->trees[n].rows[0];
        if (!other->donor.length == !row->donor.length && rows_match(rows, other, row, row->cells, is_measured))
            break;
    }
    return n;
}

static bool build_trees(struct rows *rows, const struct nearest *nearest, struct arena *arena, kbake_error *error) {
    size_t *capacities = ARENA_NEW(arena, size_t, rows->count, error);
    if (!capacities || !table_create(&rows->trees_by_cells, arena, rows->count, error))
        return false;
    size_t count = 0;
    size_t capacity = 0;
    for (size_t n = 0; n < rows->count; n++) {
        const struct row *row = &rows->items[n];
        const uint64_t hash = rows_hash(rows, row, row->cells, nearest->is_measured);
        size_t number = find_tree(rows, row, hash, nearest->is_measured);
        if (number == NOT_FOUND) {
            rows->trees = arena_grow(arena, rows->trees, count, &capacity, sizeof *rows->trees, error);
            if (!rows->trees)
                return false;
            number = count++;
            table_add(&rows->trees_by_cells, hash, number);
        }
        struct box *tree = &rows->trees[number];
        tree->rows = (const struct row **)arena_grow(arena, (void *)tree->rows, tree->row_count, &capacities[number],
                                                     sizeof(void *), error);
        if (!tree->rows)
            return false;
        tree->rows[tree->row_count++] = row;
    }
    for (size_t n = 0; n < count; n++) {
        if (!build_tree(&rows->trees[n], nearest, arena, error))
            return false;
    }
    return true;
}

bool rows_arrange(struct rows *rows, const struct nearest *nearest, struct arena *arena, kbake_error *error) {
    if (!list_shapes(rows, arena, error) || !table_create(&rows->by_cells, arena, rows->count, error))
        return false;
    for (size_t n = 0; n < rows->count; n++)
        table_add(&rows->by_cells, rows_hash(rows, &rows->items[n], rows->items[n].cells, NULL), n);
    return !nearest->is_measured || build_trees(rows, nearest, arena, error);
}
