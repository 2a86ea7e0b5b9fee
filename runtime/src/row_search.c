#include "row_search.h"

/* An item of the heap: a row, or a box with its first row. No row is nearer than the closest point of its box. */
struct waiting {
    const struct row *row;
    const struct box *box;
    const uint64_t *distance; /* NULL among matching rows. */
};

static int compare_numbers(int64_t a, int64_t b) { return (a > b) - (a < b); }

/* The device's own count is best, then any count, then the nearest. Counts are never negative. */
static uint64_t count_distance(int64_t tuned_at, int64_t num_cu) {
    if (tuned_at == num_cu || tuned_at == ANY_NUM_CU)
        return tuned_at != num_cu;
    return 1 + (uint64_t)(tuned_at > num_cu ? tuned_at - num_cu : num_cu - tuned_at);
}

/* The device's own model is best, then any model, then the others. */
static int model_distance(struct text tuned_on, struct text gpu) {
    if (!tuned_on.length)
        return 1;
    if (tuned_on.length != gpu.length)
        return 2;
    for (size_t n = 0; n < gpu.length; n++) {
        const char c = gpu.bytes[n];
        if (tuned_on.bytes[n] != (c == '_' ? ' ' : c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c))
            return 2;
    }
    return 0;
}

static bool row_comes_first(const struct row_search *search, const struct row *a, const struct row *b) {
    const bool a_is_of_device = text_is(a->donor, search->processor);
    if (a_is_of_device != text_is(b->donor, search->processor))
        return a_is_of_device;
    const uint64_t a_distance = count_distance(a->num_cu, search->num_cu);
    const uint64_t b_distance = count_distance(b->num_cu, search->num_cu);
    if (a_distance != b_distance)
        return a_distance < b_distance;
    if (a->num_cu != b->num_cu)
        return a->num_cu < b->num_cu;
    const int order = model_distance(a->gpu, search->gpu) - model_distance(b->gpu, search->gpu);
    return order ? order < 0 : a < b;
}

/* At one distance, boxes are opened before rows are given out, so that all ties are in the heap. */
static bool comes_first(const struct row_search *search, const struct waiting *a, const struct waiting *b) {
    int order = compare_numbers(a->row->donor.length > 0, b->row->donor.length > 0);
    if (!order && a->distance)
        order = distance_compare(search->nearest->metric, search->nearest->axis_count, a->distance, b->distance,
                                 search->scratch);
    if (order)
        return order < 0;
    return a->box || b->box ? !b->box : row_comes_first(search, a->row, b->row);
}

static bool push(struct row_search *search, struct waiting item) {
    search->heap =
        arena_grow(search->arena, search->heap, search->count, &search->capacity, sizeof item, search->error);
    if (!search->heap)
        return false;
    size_t at = search->count++;
    for (; at > 0 && comes_first(search, &item, &search->heap[(at - 1) / 2]); at = (at - 1) / 2)
        search->heap[at] = search->heap[(at - 1) / 2];
    search->heap[at] = item;
    return true;
}

static struct waiting pop(struct row_search *search) {
    struct waiting *const heap = search->heap;
    const struct waiting first = heap[0];
    const struct waiting last = heap[--search->count];
    size_t at = 0;
    for (size_t child = 1; child < search->count; at = child, child = 2 * child + 1) {
        child += child + 1 < search->count && comes_first(search, &heap[child + 1], &heap[child]);
        if (!comes_first(search, &heap[child], &last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

/* Queues a box or, if that is NULL, the row, with its distance. */
static bool push_measured(struct row_search *search, const struct row *row, const struct box *box) {
    const struct nearest *nearest = search->nearest;
    for (size_t axis = 0; axis < nearest->axis_count; axis++) {
        const int64_t asked = search->asked[axis];
        const struct value *cell = &row->cells[nearest->axes[axis]];
        if (box)
            search->closest[axis] = asked < box->lows[axis]    ? box->lows[axis]
                                    : asked > box->highs[axis] ? box->highs[axis]
                                                               : asked;
        else
            search->closest[axis] = cell->kind == VALUE_NONE ? asked : cell->integer;
    }
    const size_t digits = distance_digits(nearest->metric, nearest->axis_count);
    uint64_t *distance = ARENA_NEW(search->arena, uint64_t, digits, search->error);
    if (!distance)
        return false;
    distance_measure(nearest->metric, nearest->axis_count, search->asked, search->closest, distance);
    return push(search, (struct waiting){row, box, distance});
}

static bool push_box(struct row_search *search, const struct box *box) {
    return push_measured(search, box->rows[0], box);
}

bool row_search_matching(struct row_search *search) {
    const struct rows *rows = search->rows;
    for (size_t number = 0; number < rows->shape_count; number++) {
        const struct row *shape = rows->shapes[number];
        const uint64_t hash = rows_hash(rows, shape, search->problem, NULL);
        for (size_t n = table_first(&rows->by_cells, hash); n != NOT_FOUND; n = table_next(&rows->by_cells, n)) {
            if (rows_match(rows, &rows->items[n], shape, search->problem, NULL) &&
                !push(search, (struct waiting){.row = &rows->items[n]}))
                return false;
        }
    }
    return true;
}

bool row_search_nearest(struct row_search *search) {
    const struct rows *rows = search->rows;
    const struct nearest *nearest = search->nearest;
    const struct table *table = &rows->trees_by_cells;
    const size_t digits = distance_digits(nearest->metric, nearest->axis_count);
    search->asked = ARENA_NEW(search->arena, int64_t, nearest->axis_count, search->error);
    search->closest = ARENA_NEW(search->arena, int64_t, nearest->axis_count, search->error);
    search->scratch = ARENA_NEW(search->arena, uint64_t, 2 * digits, search->error);
    if (!search->asked || !search->closest || !search->scratch)
        return false;
    for (size_t axis = 0; axis < nearest->axis_count; axis++)
        search->asked[axis] = search->problem[nearest->axes[axis]].integer;
    for (size_t number = 0; number < rows->shape_count; number++) {
        const struct row *shape = rows->shapes[number];
        const uint64_t hash = rows_hash(rows, shape, search->problem, nearest->is_measured);
        for (size_t n = table_first(table, hash); n != NOT_FOUND; n = table_next(table, n)) {
            if (rows_match(rows, rows->trees[n].rows[0], shape, search->problem, nearest->is_measured) &&
                !push_box(search, &rows->trees[n]))
                return false;
        }
    }
    return true;
}

static bool open_box(struct row_search *search, const struct box *box) {
    if (box->halves)
        return push_box(search, &box->halves[0]) && push_box(search, &box->halves[1]);
    for (size_t n = 0; n < box->row_count; n++) {
        if (!push_measured(search, box->rows[n], NULL))
            return false;
    }
    return true;
}

bool row_search_next(struct row_search *search, const struct row **row) {
    *row = NULL;
    while (search->count && !*row) {
        const struct waiting first = pop(search);
        if (!first.box)
            *row = first.row;
        else if (!open_box(search, first.box))
            return false;
    }
    return true;
}
