// Package pool is the allocator behind package storage: devices, counted
// buffers, the ledger, and the sweep that releases what Go can no longer reach.
//
// A Device takes segments from a source (the system) and a policy places
// buffers in them. A Buffer is counted: it goes back to its device when the last
// count is released. A Handle is one count that Go's collector watches: Collect
// releases the count of every handle that has become unreachable.
//
// Invariants:
//   - On every device, pool = live + slack + cached at all times. Audit checks
//     the ledger against the blocks themselves.
//   - Memory is read or written only by someone who holds a count on its buffer.
//     Buffer records are never reused, so a stale pointer finds a count of zero,
//     not somebody else's memory.
//   - Every function is safe from any goroutine, and no goroutine owns memory.
//   - An allocation fails only after a sweep, after emptying the cache, and when no Grad can shed more.
//   - Locks are taken in this order: sweeping, a device, the host or a watch. The handle
//     table's lock is never held together with a device's.
package pool
