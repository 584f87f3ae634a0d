// PTX's instructions for halves, packed bytes and tensor cores. Only the modules that have any include this.
#pragma once

#include <stdint.h>

#pragma GCC visibility push(default)

// These are in tensor_cores.cc.
float gox_widen_f16(uint16_t half);
uint32_t gox_narrow_pair(bool is_bf16, float upper, float lower);
// gox_mma takes a[4], b[2] and c[4], and gives d[4].
void gox_mma(int site, bool is_bf16, uint32_t* d, const uint32_t* operands);
void gox_ldmatrix(int site, bool transposed, uint32_t* d, const uint8_t* row);
void gox_start_copy(uint8_t* to, const uint8_t* from, unsigned size, unsigned present);
void gox_await_copies();
[[noreturn]] void gox_illegal(const char* why);

#pragma GCC visibility pop

// forget_copies reports whether the thread had any still to await.
bool forget_copies();

#define ptx_cvt_f32_f16(site, d, a) d[0] = BITS(u32, gox_widen_f16(a[0]))
#define ptx_cvt_rn_f16x2_f32(site, d, a) d[0] = gox_narrow_pair(false, BITS(f32, u32(a[0])), BITS(f32, u32(a[1])))
#define ptx_cvt_rn_bf16x2_f32(site, d, a) d[0] = gox_narrow_pair(true, BITS(f32, u32(a[0])), BITS(f32, u32(a[1])))

// Each four bits of c choose a byte of b and a, or if the highest is set, copies of its sign.
#define ptx_prmt_b32(site, d, a) d[0] = permute(uint64_t(a[1]) << 32 | a[0], a[2])
inline uint32_t permute(uint64_t bytes, uint32_t c) {
  uint32_t d = 0;
  for (int i = 0; i < 4; i++, c >>= 4) {
    int8_t byte = bytes >> 8 * (c & 7);
    d |= uint32_t(uint8_t(c & 8 ? byte >> 7 : byte)) << 8 * i;
  }
  return d;
}

#define ptx_mma_sync_aligned_m16n8k16_row_col_f32_f16_f16_f32(site, d, a) gox_mma(site, false, d, a)
#define ptx_mma_sync_aligned_m16n8k16_row_col_f32_bf16_bf16_f32(site, d, a) gox_mma(site, true, d, a)

#define IN_SHARED(address, size) (address + size < sizeof shared ? ld_shared(address, size) : (gox_illegal("an address is not in shared memory"), shared))
#define ptx_ldmatrix_sync_aligned_m8n8_x4_shared_b16(site, d, a) gox_ldmatrix(site, false, d, IN_SHARED(u64(u32(a[0])), 16))
#define ptx_ldmatrix_sync_aligned_m8n8_x4_trans_shared_b16(site, d, a) gox_ldmatrix(site, true, d, IN_SHARED(u64(u32(a[0])), 16))

#define ptx_cp_async_ca_shared_global(site, d, a) gox_start_copy(IN_SHARED(u64(u32(a[0])), a[2]), (const u8*)ALIGNED(a[1], a[2]), a[2], a[3])
#define ptx_cp_async_cg_shared_global ptx_cp_async_ca_shared_global
#define ptx_cp_async_wait_all(site, d, a) gox_await_copies()
