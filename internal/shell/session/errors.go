package session

import (
	"errors"
	"fmt"
	"go/token"
	"slices"
	"strconv"
	"strings"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/shell/foresight"
	"github.com/gox-notebook/gox/internal/show/render"
	"github.com/gox-notebook/gox/storage"
)

const statusInterrupted = 130

type magicError struct {
	position token.Position
	name     string
	cause    error
}

func (e *magicError) Error() string {
	if e.name == "" {
		return fmt.Sprintf("%s: %v", place(e.position), e.cause)
	}
	return fmt.Sprintf("%s: %s: %v", place(e.position), e.name, e.cause)
}

type exitError int

func (e exitError) Error() string { return fmt.Sprintf("os.Exit(%d)", int(e)) }

func place(position token.Position) string {
	return fmt.Sprintf("%s:%d", position.Filename, position.Line)
}

// protect runs f and turns its error or panic into text, so that no value outlives it.
func (s *Session) protect(f func() error) *Error {
	var err error
	caught := s.engine.Protect(func() { err = f() })
	if caught == nil && err == nil {
		return nil
	}
	return s.describe(caught, err)
}

// describe describes a panic or, if there is none, an error.
func (s *Session) describe(caught *engine.Panic, err error) (failure *Error) {
	// Describing a panic's value runs the user's Error or String method.
	again := s.engine.Protect(func() {
		if caught != nil {
			failure = s.describePanic(caught)
		} else {
			failure = s.describeError(err)
		}
	})
	if again != nil && caught != nil {
		caught.Value = fmt.Sprintf("a %T, which cannot be printed", caught.Value)
		failure = s.describePanic(caught)
	}
	return failure
}

func (s *Session) describeError(err error) *Error {
	if dry, ok := errors.AsType[*foresight.Failure](err); ok {
		failure, _ := errors.AsType[*Error](dry.Err)
		for _, note := range dry.Notes {
			failure.Trace = append(failure.Trace, "note: "+note)
		}
		return failure
	}
	compile, ok := errors.AsType[*cell.Error](err)
	if !ok {
		return &Error{Name: MagicError, Message: err.Error(), Status: 1}
	}
	failure := &Error{Name: CompileError, Message: compile.Error(), Status: 1}
	for i, problem := range compile.Problems {
		if i > 0 {
			failure.Trace = append(failure.Trace, problem.String())
		}
		failure.Trace = append(failure.Trace, s.pointAt(problem.Position)...)
	}
	for _, note := range compile.Notes {
		failure.Trace = append(failure.Trace, "note: "+note)
	}
	return failure
}

func (s *Session) describePanic(caught *engine.Panic) *Error {
	failure := &Error{Name: Panic, Status: 1}
	err, _ := caught.Value.(error)
	abort, isAbort := caught.Value.(engine.Abort)
	shortage, outOfMemory := caught.Value.(*storage.OutOfMemoryError)
	if isAbort {
		err = abort.Err
	}
	switch cause := err.(type) { //nolint:errorlint // these are never wrapped, and Unwrap may be the user's
	case *cell.Error, *magicError, *foresight.Failure:
		return s.describeError(err)
	case exitError:
		failure.Name, failure.Status = Exit, int(cause)
		failure.Message = cause.Error() + " ends only the cell, not the session"
	default:
		switch {
		case isAbort && err == nil:
			return nil // runtime.Goexit
		case caught.Value == any(callctx.ErrInterrupted):
			failure.Name, failure.Status = Interrupted, statusInterrupted
		case outOfMemory:
			failure.Name = OutOfMemory
			s.refineAdvice(shortage, caught.Frames)
		}
		failure.Message = render.Text(caught.Value)
	}
	located := false
	for _, frame := range caught.Frames {
		if frame.Omitted > 0 {
			failure.Trace = append(failure.Trace, fmt.Sprintf("  … %d more calls", frame.Omitted))
		}
		at := "  at " + place(frame.Position)
		if frame.Func != "" {
			at += ", in " + frame.Func
		}
		failure.Trace = append(failure.Trace, at)
		if line, ok := s.lineAt(frame.Position); ok {
			failure.Trace = append(failure.Trace, "      "+strings.TrimSpace(clip(line, 0)))
			if !located {
				failure.Message, located = place(frame.Position)+": "+failure.Message, true
			}
		}
	}
	if site := callctx.Current().Site(); len(caught.Frames) == 0 && site.Cell != 0 && failure.Name == Interrupted {
		failure.Message = fmt.Sprintf("cell %d, line %d: %s", site.Cell, site.Line, failure.Message)
	}
	return failure
}

// lineAt returns the user's line at a position.
func (s *Session) lineAt(position token.Position) (string, bool) {
	if source, ok := s.sourceAt(position); ok {
		return source.LineAt(position)
	}
	return "", false
}

// sourceAt returns the cell that holds a position.
func (s *Session) sourceAt(position token.Position) (cell.Source, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sources := s.scripts[position.Filename]
	if count, err := strconv.Atoi(strings.TrimPrefix(position.Filename, "cell ")); err == nil && 0 < count && count <= len(s.history) {
		sources = []cell.Source{{Name: position.Filename, Line: 1, Text: s.history[count-1].text}}
	}
	for _, source := range slices.Backward(sources) {
		if _, ok := source.LineAt(position); ok {
			return source, true
		}
	}
	for i, r := range slices.Backward(s.history) {
		if r.origin.file == position.Filename && int(r.line) <= position.Line {
			if _, ok := s.recorded(i + 1).LineAt(position); ok {
				return s.recorded(i + 1), true
			}
		}
	}
	return cell.Source{}, false
}

const lineWidth = 160

func clip(line string, from int) string {
	if len(line) > from+lineWidth {
		return strings.ToValidUTF8(line[from:from+lineWidth], "") + "…"
	}
	return strings.ToValidUTF8(line[from:], "")
}

// pointAt returns the line at a position and a caret beneath its column.
func (s *Session) pointAt(position token.Position) []string {
	line, ok := s.lineAt(position)
	if !ok || position.Column < 1 {
		return nil
	}
	column := min(position.Column-1, len(line))
	from := max(0, column-lineWidth*3/4)
	indent := strings.Map(func(r rune) rune {
		if r == '\t' {
			return r
		}
		return ' '
	}, strings.ToValidUTF8(line[from:column], ""))
	return []string{"    " + clip(line, from), "    " + indent + "^"}
}
