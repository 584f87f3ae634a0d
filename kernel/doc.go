// Package kernel is gox's Jupyter front end: it speaks the messaging protocol
// and hands cells to a session. It knows neither Go syntax nor tensors.
//
// Invariants:
//   - Every request is bracketed by a busy and an idle status, and its reply
//     goes back on the channel that asked.
//   - Text printed before a display, result, error or prompt is published before it.
//   - No client can stop the kernel, or another client, by what it sends or by
//     what it leaves unread.
package kernel
