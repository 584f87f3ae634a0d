// The instructions that a warp carries out together, and asynchronous copies. The layouts are those of
// the PTX ISA's "Matrix Fragments for mma.m16n8k16 with floating point type", and of its ldmatrix.

#include <math.h>
#include <string.h>

#include <vector>

#include "ptx_halves.h"
#include "threads.h"

namespace {

// A Lane is one thread's side of an instruction. It lies on that thread's stack.
struct Lane {
  const void* in;
  uint32_t* out;
  bool done;
};

// together waits for the warp. The first lane to go on then does the work of them all.
template <class Work> void together(int site, const void* in, uint32_t* out, Work work) {
  Lane own{in, out, false};
  const uint64_t* given = gox_exchange(site, ~0u, uint64_t(&own));
  if (own.done) return;
  Lane lanes[32];
  for (int i = 0; i < 32; i++) {
    if (int64_t(given[i]) < 0) gox_illegal("a lane of the warp is missing from an mma or an ldmatrix");  // it gave rubbish
    ((Lane*)given[i])->done = true, lanes[i] = *(Lane*)given[i];
  }
  work(lanes);
}

float float_of(uint32_t bits) { return __builtin_bit_cast(float, bits); }

// The ISA leaves the rounding of an mma's sum open. This is the one whose errors add up.
uint32_t toward_zero(double v) { return __builtin_bit_cast(uint32_t, float(v)) - (fabs(float(v)) > fabs(v) && !isinf(float(v))); }

// round_to rounds to nearest even, for a format with so many bits of exponent and of fraction.
uint32_t round_to(float v, int exponent_bits, int fraction_bits) {
  if (v != v) return 0x7fff;
  int lowest = 2 - (1 << (exponent_bits - 1)), exponent = v == 0 || isinf(v) ? lowest : std::max(ilogbf(v), lowest);
  double bits = rint(ldexp(fabs(double(v)), fraction_bits - exponent)) + ((exponent - lowest) << fraction_bits);
  return uint32_t(std::min<double>(bits, ((1 << exponent_bits) - 1) << fraction_bits)) | (signbit(v) ? 0x8000 : 0);
}

struct PendingCopy {
  uint8_t* to;
  const uint8_t* from;
  unsigned size, present;
};

std::vector<PendingCopy>& own_copies() {
  static auto* pending = new std::vector<PendingCopy>[1024];
  return pending[gox_position.thread.x];
}

}  // namespace

float gox_widen_f16(uint16_t half) {
  uint32_t size = (half & 0x7fff) << 13, exponent = half >> 10 & 31;
  float v = exponent == 31 ? float_of(size | 0x7f800000) : exponent ? float_of(size + (112 << 23)) : (half & 1023) * 0x1p-24f;
  return half & 0x8000 ? -v : v;
}

uint32_t gox_narrow_pair(bool is_bf16, float upper, float lower) {
  int exponent_bits = is_bf16 ? 8 : 5;
  return round_to(upper, exponent_bits, 15 - exponent_bits) << 16 | round_to(lower, exponent_bits, 15 - exponent_bits);
}

void gox_mma(int site, bool is_bf16, uint32_t* d, const uint32_t* operands) {
  together(site, operands, d, [=](const Lane* lanes) {
    double a[16][16], b[16][8], c[16][8];
    for (int lane = 0; lane < 32; lane++) {
      const uint32_t* in = (const uint32_t*)lanes[lane].in;
      auto element = [&](int i) {
        uint16_t half = in[i / 2] >> i % 2 * 16;
        return is_bf16 ? float_of(uint32_t(half) << 16) : gox_widen_f16(half);
      };
      int group = lane >> 2, within = lane % 4;
      for (int i = 0; i < 8; i++) a[i < 2 || (4 <= i && i < 6) ? group : group + 8][within * 2 + (i & 1) + (i < 4 ? 0 : 8)] = element(i);
      for (int i = 0; i < 4; i++) b[within * 2 + (i & 1) + (i < 2 ? 0 : 8)][group] = element(8 + i);
      for (int i = 0; i < 4; i++) c[i < 2 ? group : group + 8][within * 2 + (i & 1)] = float_of(in[6 + i]);
    }
    for (int i = 0; i < 16; i++)
      for (int k = 0; k < 16; k++)
        for (int j = 0; j < 8; j++) c[i][j] += a[i][k] * b[k][j];
    for (int lane = 0; lane < 32; lane++)
      for (int i = 0; i < 4; i++) lanes[lane].out[i] = toward_zero(c[(lane >> 2) + (i < 2 ? 0 : 8)][lane % 4 * 2 + (i & 1)]);
  });
}

void gox_ldmatrix(int site, bool transposed, uint32_t* d, const uint8_t* row) {
  together(site, row, d, [=](const Lane* lanes) {
    for (int matrix = 0; matrix < 4; matrix++) {
      auto at = [&](int i, int j) -> uint32_t { return ((const uint16_t*)lanes[8 * matrix + (transposed ? j : i)].in)[transposed ? i : j]; };
      for (int lane = 0; lane < 32; lane++) lanes[lane].out[matrix] = at(lane / 4, lane % 4 * 2) | at(lane / 4, lane % 4 * 2 + 1) << 16;
    }
  });
}

// A copy may land at any time until it is awaited, so until then its place holds NaNs.
void gox_start_copy(uint8_t* to, const uint8_t* from, unsigned size, unsigned present) {
  if (present > size) gox_illegal("a cp.async has more to read than to write");
  memset(to, 0xff, size);
  own_copies().push_back({to, from, size, present});
}

void gox_await_copies() {
  for (const PendingCopy& c : own_copies()) memcpy(c.to, c.from, c.present), memset(c.to + c.present, 0, c.size - c.present);
  forget_copies();
}

bool forget_copies() {
  bool any = !own_copies().empty();
  own_copies().clear();
  return any;
}
