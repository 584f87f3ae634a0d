#include "attention_halves.h"

KERNEL(attend64_f16, AttentionArgs, WARPS(3)) { attend<Float16, 64, 64>(a); }
KERNEL(attend128_f16, AttentionArgs, WARPS(3)) { attend<Float16, 32, 128>(a); }
KERNEL(query_grads64_f16, AttentionArgs, WARPS(3)) { query_grads<Float16, 64, 64>(a); }
KERNEL(query_grads128_f16, AttentionArgs, WARPS(2)) { query_grads<Float16, 32, 128>(a); }
KERNEL(key_grads64_f16, AttentionArgs, WARPS(3)) { key_grads<Float16, 32, 64>(a); }
KERNEL(key_grads128_f16, AttentionArgs, WARPS(2)) { key_grads<Float16, 16, 128>(a); }
