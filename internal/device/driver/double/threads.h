// What a translated kernel shares with the code that runs its threads.
#pragma once

#include <stdint.h>

#pragma GCC visibility push(default)

struct gox_dim {
  unsigned x, y, z;
};

// Of the thread that is running.
extern struct gox_position_t {
  gox_dim thread, block, block_size, grid_size;
  int lane;
} gox_position;

// Threads that wait for each other must do so at the same site in the PTX.
void gox_sync_block(int site);
// gox_exchange waits for the warp, and returns what each lane gave.
const uint64_t* gox_exchange(int site, unsigned mask, uint64_t value);
[[noreturn]] void gox_misaligned();

#pragma GCC visibility pop

// run_grid runs every thread, and returns 0 or the CUresult of a fault.
int run_grid(void (*kernel)(const void*), const void* args, gox_dim grid, gox_dim block, bool backwards);
