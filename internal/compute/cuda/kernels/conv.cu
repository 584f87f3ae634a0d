// Convolution of float32.
#include "conv.h"

KERNEL(wide_correlate_f32, ConvArgs, RESIDENT(2)) { correlate<float, 128>(a); }
KERNEL(correlate_f32, ConvArgs, RESIDENT(4)) { correlate<float, 64>(a); }
KERNEL(correlate_directly_f32, ConvArgs, 256) { correlate_directly<float>(a); }
KERNEL(wide_weight_grad_f32, ConvArgs, 256) { weight_grad<float, 128>(a); }
KERNEL(weight_grad_f32, ConvArgs, 256) { weight_grad<float, 64>(a); }
KERNEL(weight_grad_directly_f32, ConvArgs, 256) { weight_grad_directly<float>(a); }
