// Package host is what the kernel asks of the operating system: what the
// process and the machine are using, and whether Jupyter is still there.
//
// Every figure is the system's own. One that a system does not give is zero.
package host
