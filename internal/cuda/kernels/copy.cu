// Copies between any two layouts and dtypes.

#include "device.h"

struct Copy {
  u8 *dst, *src;
  i64 dst_type, src_type, count, rank, shape[32], dst_strides[32], src_strides[32];
};

template <class T>
DEVICE void store(const Copy& a, i64 at, T value) {
  switch (a.dst_type) {
    case 1: a.dst[at] = value != 0; break;
    case 2: a.dst[at] = (i64)value; break;
    case 3: ((i32*)a.dst)[at] = (i64)value; break;
    case 4: ((i64*)a.dst)[at] = value; break;
    case 5: ((float*)a.dst)[at] = value; break;
    default: ((double*)a.dst)[at] = value;
  }
}

KERNEL(copy, Copy, 256) {
  i64 rest = (i64)blockIdx.x * blockDim.x + threadIdx.x, to = 0, from = 0;
  if (rest >= a.count) return;
  for (int axis = a.rank - 1; axis >= 0; rest /= a.shape[axis--]) {
    to += rest % a.shape[axis] * a.dst_strides[axis];
    from += rest % a.shape[axis] * a.src_strides[axis];
  }
  switch (a.src_type) {
    case 3: store(a, to, ((i32*)a.src)[from]); break;
    case 4: store(a, to, ((i64*)a.src)[from]); break;
    case 5: store(a, to, ((float*)a.src)[from]); break;
    case 6: store(a, to, ((double*)a.src)[from]); break;
    default: store(a, to, a.src[from]);
  }
}
