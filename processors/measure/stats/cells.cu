// Sums durations into a hash table of cells, to the same integers as Cells.of in cells.py.
//
// It uses only grid-stride loops and atomics, so it also builds for the host, where the tests run it.
// CUDA has no signed 64-bit atomicAdd, and no value here is negative.

typedef unsigned long long u64;

// All zero when empty: the key is stored plus one, and the minimum as the maximum of complements.
struct Cell {
    u64 key, count, total_ns, min_ns, max_ns, fine, fine_squares;
};

#define EACH(i, count) \
    for (u64 i = (u64)blockIdx.x * blockDim.x + threadIdx.x; i < (count); i += (u64)gridDim.x * blockDim.x)

// The table's size is a power of two, and the caller keeps it from filling. `cell_count` counts its cells.
__device__ static void merge(Cell cell, Cell *table, u64 slots, u64 *cell_count) {
    u64 hash = cell.key * 0x9E3779B97F4A7C15ull;
    for (hash = (hash ^ hash >> 32) * 0xD6E8FEB86659FD93ull >> 32;; hash++) {
        Cell *slot = &table[hash & (slots - 1)];
        u64 old_key = atomicCAS(&slot->key, 0ull, cell.key + 1);
        if (!old_key) atomicAdd(cell_count, 1ull);
        else if (old_key != cell.key + 1) continue;
        atomicAdd(&slot->count, cell.count);
        atomicAdd(&slot->total_ns, cell.total_ns);
        atomicMax(&slot->min_ns, ~cell.min_ns);
        atomicMax(&slot->max_ns, cell.max_ns);
        atomicAdd(&slot->fine, cell.fine);
        atomicAdd(&slot->fine_squares, cell.fine_squares);
        return;
    }
}

// `rows` holds all the shapes, then all the durations.
extern "C" __global__ void add_rows(u64 count, const u64 *rows, Cell *table, u64 slots, u64 *cell_count) {
    EACH(i, count) {
        u64 ns = rows[count + i], bits = (u64)__double_as_longlong((double)ns);
        u64 bucket = ns ? (bits >> 47) - ((1023 << 5) - 1) : 0;
        u64 fine = bits >> (47 - FINE_BITS) & ((1 << FINE_BITS) - 1);
        merge({rows[i] << BUCKET_BITS | bucket, 1, ns, ns, ns, fine, fine * fine}, table, slots, cell_count);
    }
}

extern "C" __global__ void add_cells(u64 count, const Cell *cells, Cell *table, u64 slots, u64 *cell_count) {
    EACH(i, count) merge(cells[i], table, slots, cell_count);
}

// Packs the cells in any order. `packed` starts at 0.
extern "C" __global__ void pack(u64 slots, const Cell *table, Cell *cells, u64 *packed) {
    EACH(i, slots) {
        Cell cell = table[i];
        if (!cell.key) continue;
        cell.key -= 1;
        cell.min_ns = ~cell.min_ns;
        cells[atomicAdd(packed, 1ull)] = cell;
    }
}
