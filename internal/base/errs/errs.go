// Package errs has the error that a misused op panics with, and its kinds.
package errs

import (
	"errors"
	"fmt"
)

// The kinds of Error. Package tensor exports and documents them.
var (
	ErrShape  = errors.New("bad shape")
	ErrDType  = errors.New("bad dtype")
	ErrIndex  = errors.New("index out of range")
	ErrValue  = errors.New("bad value")
	ErrDevice = errors.New("wrong device")
	ErrFreed  = errors.New("freed or nil tensor")
	ErrGrad   = errors.New("gradient cannot be taken")
)

// An Error is what a misused op panics with. It holds no tensor.
type Error struct {
	Op      string // the op or function that was misused
	Kind    error  // ErrShape, ErrDType and so on
	Message string
}

func (e *Error) Error() string { return e.Op + ": " + e.Message }

// Unwrap returns the kind, for errors.Is.
func (e *Error) Unwrap() error { return e.Kind }

// Errorf returns an Error to panic with.
func Errorf(op string, kind error, format string, args ...any) *Error {
	return &Error{Op: op, Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// Must returns the value, or panics with the error.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
