// Package driver is the binding to NVIDIA's driver, to cuBLASLt, cuDNN, NCCL and NVML. Its native
// half is built with -tags cuda, on gorgonia.org/cu; without the tag there are no GPUs.
//
// Invariants:
//   - No library is linked, and none is loaded before Count or Open. So
//     the program starts, and costs nothing more, on a machine without them.
//   - A context is current per thread, so each call sets it on the thread that it
//     runs on. Every function is safe from any goroutine.
//   - A GPU has one stream, which orders all its work. Memory may therefore be
//     reused as soon as the last work on it is queued. Work on the side
//     streams of a Comm and of uploads is joined to it by events.
//   - Within Batch, launches are held back. So whatever else uses that stream, or
//     hands memory back, calls settle first, as do and call do. A library's call
//     goes through callLibrary.
//   - The caller's host memory is never left with the driver: Upload and Download
//     wait, and Stage copies it.
//   - After a sticky error, every call on that GPU returns that error.
package driver
