package kernel

import (
	"regexp"
	"slices"
	"strings"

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
		pattern := glob(h.Pattern)
		entries = slices.DeleteFunc(entries, func(e session.HistoryEntry) bool {
			return h.Unique && latest[e.Code] != e.Count || h.Pattern != "" && !pattern.MatchString(e.Code)
		})
	default:
		return nil
	}
	if h.N != nil && *h.N >= 0 {
		entries = entries[max(0, len(entries)-*h.N):]
	}
	return entries
}

// glob knows the protocol's two wildcards, * and ?. Unlike in path.Match,
// slashes and brackets, which code is full of, stand for themselves.
func glob(pattern string) *regexp.Regexp {
	return regexp.MustCompile(`(?s)^` + strings.NewReplacer(`\*`, `.*`, `\?`, `.`).Replace(regexp.QuoteMeta(pattern)) + `$`)
}
