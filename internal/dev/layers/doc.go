// Package layers tests that no package imports from a wing above its own.
package layers
