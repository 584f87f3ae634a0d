package kernel

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gox-notebook/gox/internal/shell/bundle"
	"github.com/gox-notebook/gox/internal/shell/session"
	"github.com/gox-notebook/gox/internal/shell/stdio"
)

type executeRequest struct {
	Code            string            `json:"code"`
	Silent          bool              `json:"silent"`
	StoreHistory    *bool             `json:"store_history"` // true if absent
	StopOnError     *bool             `json:"stop_on_error"` // true if absent
	AllowStdin      bool              `json:"allow_stdin"`
	UserExpressions map[string]string `json:"user_expressions"`
}

func isTrueOrAbsent(flag *bool) bool { return flag == nil || *flag }

func (s *server) execute(r *request, content executeRequest) object {
	if r.arrival <= s.abortThrough {
		return object{"status": "aborted"}
	}
	count := s.session.NextCount()
	if content.Silent {
		count--
	}

	defer s.turns.end()
	failure, page := s.runCell(r, content, count)
	catchSignals(s.signals)
	if !content.Silent && !isTrueOrAbsent(content.StoreHistory) && s.session.NextCount() > count {
		s.unlisted[count] = true
	}
	if failure != nil {
		if !content.Silent && isTrueOrAbsent(content.StopOnError) {
			s.abortThrough = s.arrivals.settle()
		}
		reply := bundle.Error(failure)
		reply["status"], reply["execution_count"] = "error", count
		return reply
	}
	payload := []object{}
	if page != "" {
		payload = append(payload, object{"source": "page", "start": 0, "data": object{"text/plain": page}})
	}
	return object{
		"status":           "ok",
		"execution_count":  count,
		"payload":          payload,
		"user_expressions": s.evaluate(r, content.UserExpressions),
	}
}

// runCell publishes everything that the cell shows, its error included.
func (s *server) runCell(r *request, content executeRequest, count int) (failure *session.Error, page string) {
	var ask stdio.Asker
	var frontend session.Frontend = s.output
	if content.AllowStdin {
		frontend = watched{s.output}
		ask = func(ctx context.Context) (string, bool) {
			s.output.flush()
			return s.prompts.ask(ctx, r)
		}
	}
	// This fails only when descriptors have run out, and the cell may be the cure.
	if err := s.input.Begin(ask); err != nil {
		s.log.Printf("cannot give the cell standard input: %v", err)
	}
	defer s.input.End()
	s.beginOutput(r, count, content.Silent)
	defer func() { page = s.output.end(failure) }()

	s.turns.begin(r)
	if !content.Silent {
		s.iopub.publish(r.Header, "execute_input", object{"code": content.Code, "execution_count": count})
		if s.lastEnding != "" {
			fmt.Fprintln(os.Stderr, s.lastEnding)
			s.lastEnding = ""
		}
		s.breadcrumb.note("in", count)
		defer s.breadcrumb.note("after", count)
	}
	if turnedOff(content.Code) {
		content.Code = ""
	}
	interrupted := func() bool { return s.turns.failure() != nil }
	return s.session.Execute(session.Cell{Code: content.Code, Silent: content.Silent, Interrupted: interrupted}, frontend), ""
}

func (s *server) beginOutput(r *request, count int, silent bool) {
	if err := s.output.begin(r.Header, count, silent); err != nil {
		s.log.Printf("cannot reopen standard output: %v", err)
	}
}

func (s *server) evaluate(r *request, expressions map[string]string) object {
	results := object{}
	if len(expressions) == 0 {
		return results
	}
	s.beginOutput(r, 0, true)
	defer s.output.end(nil)
	for _, name := range slices.Sorted(maps.Keys(expressions)) {
		failure := s.turns.failure()
		var result object
		if failure == nil {
			value, err := s.session.Evaluate(expressions[name])
			result, failure = bundle.Encode(value).Content(), err
			result["status"] = "ok"
		}
		if failure != nil {
			result = bundle.Error(failure)
			result["status"] = "error"
		}
		results[name] = result
	}
	return results
}

// "Run all" sends its cells in a burst, and the first can fail before the last
// has arrived. The burst is over after a gap of burstGap, or after maxBurst.
const (
	burstGap = 50 * time.Millisecond
	maxBurst = time.Second
)

// arrivals numbers the shell's requests as they come.
type arrivals struct {
	count    atomic.Uint64
	lastCell atomic.Pointer[time.Time] // set before the cell is counted
}

func (a *arrivals) note(r *request) uint64 {
	if r.Type == "execute_request" {
		a.lastCell.Store(new(time.Now()))
	}
	return a.count.Add(1)
}

// settle waits for the end of a burst of cells and returns the number of the
// latest request. It comes before the failed cell's reply, so that no cell sent
// in answer to that reply is aborted.
func (a *arrivals) settle() uint64 {
	for deadline := time.Now().Add(maxBurst); ; {
		count, wait := a.count.Load(), burstGap-time.Since(*a.lastCell.Load())
		if wait <= 0 || time.Now().After(deadline) {
			return count
		}
		time.Sleep(wait)
	}
}
