// Convolution of float64.
#include "conv.h"

KERNEL(correlate_f64, ConvArgs, RESIDENT(2)) { correlate<double, 64>(a); }
KERNEL(correlate_directly_f64, ConvArgs, 256) { correlate_directly<double>(a); }
KERNEL(weight_grad_f64, ConvArgs, 256) { weight_grad<double, 64>(a); }
KERNEL(weight_grad_directly_f64, ConvArgs, 256) { weight_grad_directly<double>(a); }
