// Package cuda has the GPU kernels: their sources in kernels, the PTX made from
// those in ptx, and the Go functions that launch them. It is plain Go in every
// build; without -tags cuda there is just no GPU to launch on.
//
// kernels_gen.go has a variable for each KERNEL, or for each family whose names end in
// a dtype, and a Go twin of each struct that they take. After changing a source, run
// go generate ./internal/compute/op and scripts/cuda generate.
//
// Invariants:
//   - A view's Base is an address on the stream's GPU, and is never dereferenced.
//   - A function queues its work and returns. Only the copies to and from the
//     host wait, and checks that are not Late.
//   - A kernel checks what depends on the data before it can fault, since a fault
//     makes the GPU unusable.
//   - Failures panic, with an *errs.Error or a *storage.OutOfMemoryError.
package cuda
