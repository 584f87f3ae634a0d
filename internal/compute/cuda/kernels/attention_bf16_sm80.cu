#include "attention_halves.h"

KERNEL(attend64_bf16, AttentionArgs, WARPS(3)) { attend<BFloat16, 64, 64>(a); }
KERNEL(attend128_bf16, AttentionArgs, WARPS(3)) { attend<BFloat16, 32, 128>(a); }
KERNEL(query_grads64_bf16, AttentionArgs, WARPS(3)) { query_grads<BFloat16, 64, 64>(a); }
KERNEL(query_grads128_bf16, AttentionArgs, WARPS(2)) { query_grads<BFloat16, 32, 128>(a); }
KERNEL(key_grads64_bf16, AttentionArgs, WARPS(3)) { key_grads<BFloat16, 32, 64>(a); }
KERNEL(key_grads128_bf16, AttentionArgs, WARPS(2)) { key_grads<BFloat16, 16, 128>(a); }
