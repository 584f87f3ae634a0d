// Runs a grid on the calling thread, a block at a time. A fiber runs one CUDA thread
// after another until one must wait; only then does the next get a fiber of its own.
// Each thread gets as far ahead of the others as its barriers let it, so a missing
// barrier gives a wrong answer.

#include "threads.h"

#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "ptx_halves.h"

#ifndef __x86_64__
#error "the double switches stacks with x86-64 instructions"
#endif

gox_position_t gox_position;

// switch_stack saves the callee-saved registers on this stack, and resumes another.
extern "C" void switch_stack(void** save, void* resume);
asm(R"(
  .text
switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
)");

namespace {

constexpr int max_threads = 1024, warp_size = 32;
constexpr size_t stack_size = 128 << 10;
constexpr uint64_t rubbish = 0xfff5a5a5ffa5a5a5;  // a NaN, as a float or a double

struct Thread {
  gox_dim index;
  void* stack;  // while it waits
};

struct Barrier {
  int members, waiting, site;
};

struct Warp {
  Barrier barrier;
  short waiters[warp_size];
  // Exchanges alternate, as a lane may start the next before another has read this one.
  int turn;
  uint64_t values[2][warp_size];
};

struct {
  void (*kernel)(const void*);
  const void* args;
  bool backwards;
  int size, started, finished, current, fibers, fault;
  Thread threads[max_threads];
  Barrier barrier;
  short waiters[max_threads];
  Warp warps[max_threads / warp_size];
  short ready[max_threads];  // a ring
  unsigned first_ready, end_ready;
  void* caller;
} block;

void become(int id) {
  block.current = id;
  gox_position.thread = block.threads[id].index;
  gox_position.lane = id % warp_size;
}

bool release_if_full(Barrier& barrier, const short* waiters) {
  if (barrier.waiting == 0 || barrier.waiting < barrier.members) return false;
  for (int i = 0; i < barrier.waiting; i++) block.ready[block.end_ready++ % max_threads] = waiters[i];
  barrier.waiting = 0;
  return true;
}

void release_if_full(Warp& warp) {
  if (warp.barrier.waiting > 0 && warp.barrier.waiting == warp.barrier.members && warp.barrier.members < warp_size) {
    unsigned present = 0;
    for (int i = 0; i < warp.barrier.waiting; i++) present |= 1u << warp.waiters[i] % warp_size;
    for (int lane = 0; lane < warp_size; lane++)
      if (!(present >> lane & 1)) warp.values[warp.turn][lane] = rubbish;
  }
  if (release_if_full(warp.barrier, warp.waiters)) warp.turn ^= 1;
}

[[noreturn]] void leave(int fault, const char* why) {
  if (why) fprintf(stderr, "driver double: %s\n", why);
  block.fault = fault;
  void* abandoned;
  switch_stack(&abandoned, block.caller);
  abort();
}

void arrive(Barrier& barrier, short* waiters, int site) {
  if (barrier.waiting > 0 && barrier.site != site) leave(CUDA_ERROR_LAUNCH_TIMEOUT, "threads wait at different instructions");
  barrier.site = site;
  waiters[barrier.waiting++] = block.current;
}

void run_threads();

void* new_fiber() {
  static char* stacks = (char*)mmap(nullptr, (max_threads + 1) * stack_size, PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  int n = block.fibers++;
  // Staggered, or every stack's top would fall in the same cache set.
  void** top = (void**)(stacks + (n + 1) * stack_size - n % 64 * 320);
  top[-1] = nullptr;
  top[-2] = (void*)run_threads;
  return top - 8;
}

// yield resumes a thread that can go on, or else starts one.
void yield(void** save) {
  if (block.first_ready != block.end_ready) {
    int id = block.ready[block.first_ready++ % max_threads];
    bool same = save == &block.threads[id].stack;
    become(id);
    if (!same) switch_stack(save, block.threads[id].stack);
  } else if (block.started < block.size) {
    switch_stack(save, new_fiber());
  } else if (block.finished == block.size) {
    leave(CUDA_SUCCESS, nullptr);
  } else {
    leave(CUDA_ERROR_LAUNCH_TIMEOUT, "the threads of a block wait at different barriers");
  }
}

void run_threads() {
  while (block.started < block.size) {
    int id = block.backwards ? block.size - 1 - block.started : block.started;
    block.started++;
    become(id);
    forget_copies();  // of a thread that faulted
    block.kernel(block.args);
    if (forget_copies()) gox_illegal("a thread ends without awaiting its copies");
    block.finished++;
    Warp& warp = block.warps[id / warp_size];
    block.barrier.members--, warp.barrier.members--;
    if (warp.barrier.waiting) release_if_full(warp);
    if (block.barrier.waiting) release_if_full(block.barrier, block.waiters);
  }
  void* abandoned;
  yield(&abandoned);
}

}  // namespace

void gox_sync_block(int site) {
  arrive(block.barrier, block.waiters, site);
  release_if_full(block.barrier, block.waiters);
  yield(&block.threads[block.current].stack);
}

const uint64_t* gox_exchange(int site, unsigned mask, uint64_t value) {
  if (mask != ~0u) leave(CUDA_ERROR_ILLEGAL_INSTRUCTION, "only whole warps may exchange values");
  Warp& warp = block.warps[block.current / warp_size];
  uint64_t* values = warp.values[warp.turn];
  values[block.current % warp_size] = value;
  arrive(warp.barrier, warp.waiters, site);
  release_if_full(warp);
  yield(&block.threads[block.current].stack);
  return values;
}

void gox_illegal(const char* why) { leave(CUDA_ERROR_ILLEGAL_INSTRUCTION, why); }

void gox_misaligned() { leave(CUDA_ERROR_MISALIGNED_ADDRESS, "an access is not aligned to its size"); }

int run_grid(void (*kernel)(const void*), const void* args, gox_dim grid, gox_dim size, bool backwards) {
  block.kernel = kernel, block.args = args, block.backwards = backwards, block.size = 0;
  for (unsigned z = 0; z < size.z; z++)
    for (unsigned y = 0; y < size.y; y++)
      for (unsigned x = 0; x < size.x; x++) block.threads[block.size++].index = {x, y, z};
  gox_position.block_size = size, gox_position.grid_size = grid;

  uint64_t blocks = uint64_t(grid.x) * grid.y * grid.z;
  for (uint64_t i = 0; i < blocks; i++) {
    uint64_t n = backwards ? blocks - 1 - i : i;
    gox_position.block = {unsigned(n % grid.x), unsigned(n / grid.x % grid.y), unsigned(n / grid.x / grid.y)};
    block.started = block.finished = block.fibers = block.first_ready = block.end_ready = 0;
    block.barrier = {block.size, 0};
    for (int first = 0; first < block.size; first += warp_size)
      block.warps[first / warp_size].barrier = {block.size - first < warp_size ? block.size - first : warp_size, 0};
    switch_stack(&block.caller, new_fiber());
    if (block.fault) return block.fault;
  }
  return CUDA_SUCCESS;
}
