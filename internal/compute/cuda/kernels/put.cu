// An upload whose bytes are the launch's own arguments, so that a graph can hold it.
#include "device.h"

struct PutArgs {
  u8* out;
  i64 count;
  u64 words[128];
};

KERNEL(put, PutArgs, 128) {
  u64 word = a.words[threadIdx.x];
  for (i64 i = 8 * threadIdx.x, end = min(i + 8, a.count); i < end; i++, word >>= 8) a.out[i] = u8(word);
}
