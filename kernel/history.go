package kernel

import (
	"slices"

	"github.com/gox-notebook/gox/internal/shell/session"
)

// thisSession is the number that history gives to the running kernel, the only
// one that it covers. A request may also call it 0.
const thisSession = 1

type historyRequest struct {
	Access  string `json:"hist_access_type"`
	Output  bool   `json:"output"`
	Session int    `json:"session"`
	Start   int    `json:"start"`
	Stop    int    `json:"stop"`
	N       *int   `json:"n"`
	Pattern string `json:"pattern"`
	Unique  bool   `json:"unique"`
}

func (s *server) history(_ *request, content historyRequest) object {
	entries := slices.DeleteFunc(slices.Clone(s.session.History()), func(e session.HistoryEntry) bool {
		return s.unlisted[e.Count]
	})
	rows := [][3]any{}
	for _, e := range content.choose(entries, s.session.NextCount()) {
		row := [3]any{thisSession, e.Count, e.Code}
		if content.Output {
			row[2] = []any{e.Code, nil} // no output is kept: it would hold memory
		}
		rows = append(rows, row)
	}
	return object{"status": "ok", "history": rows}
}

// choose filters entries in place, by IPython's rules.
func (h historyRequest) choose(entries []session.HistoryEntry, nextCount int) []session.HistoryEntry {
	switch h.Access {
	case "tail":
	case "range":
		if h.Session != 0 && h.Session != thisSession {
			return nil
		}
		if h.Start < 0 {
			h.Start += nextCount
		}
		if h.Stop <= 0 {
			h.Stop += nextCount
		}
		return slices.DeleteFunc(entries, func(e session.HistoryEntry) bool { return e.Count < h.Start || e.Count >= h.Stop })
	case "search":
		latest := map[string]int{}
		for _, e := range entries {
			latest[e.Code] = e.Count
		}
		pattern := []rune(h.Pattern)
		entries = slices.DeleteFunc(entries, func(e session.HistoryEntry) bool {
			return h.Unique && latest[e.Code] != e.Count || h.Pattern != "" && !matchGlob(pattern, []rune(e.Code))
		})
	default:
		return nil
	}
	if h.N != nil && *h.N >= 0 {
		entries = entries[max(0, len(entries)-*h.N):]
	}
	return entries
}

// matchGlob knows the protocol's two wildcards, * and ?. Unlike in path.Match,
// slashes and brackets, which code is full of, stand for themselves.
func matchGlob(pattern, text []rune) bool {
	p, t := 0, 0
	star, resume := -1, 0 // the latest *, and where the text after its match starts
	for t < len(text) || p < len(pattern) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			star, resume = p, t
			p++
		case p < len(pattern) && t < len(text) && (pattern[p] == '?' || pattern[p] == text[t]):
			p, t = p+1, t+1
		case star >= 0 && resume < len(text):
			resume++
			p, t = star+1, resume
		default:
			return false
		}
	}
	return true
}
