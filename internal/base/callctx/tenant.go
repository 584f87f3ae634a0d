package callctx

import "sync/atomic"

// A Tenant is whom a call allocates for. It lets a session free all of its own
// tensors, and none of another session's or of the program around it.
type Tenant struct {
	// Evicted is the highest ID among the buffers that it has given up.
	Evicted atomic.Uint64
}

// Process is the tenant of every call that has no other.
var Process = new(Tenant)

// WithTenant returns c with t as its tenant.
func (c *Context) WithTenant(t *Tenant) *Context {
	d := c.derive()
	d.tenant = t
	return d
}

// Tenant returns what WithTenant was given, or Process.
func (c *Context) Tenant() *Tenant {
	if c == nil || c.tenant == nil {
		return Process
	}
	return c.tenant
}
