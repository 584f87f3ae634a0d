package foresight

import (
	"cmp"
	"fmt"
	"go/constant"
	"go/token"
	"go/types"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/base/textfmt"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/internal/lang/lex"
	"github.com/gox-notebook/gox/tensor"
)

// A Remedy is a change to a cell that does not fit, and what a dry run with that change has shown.
type Remedy struct {
	Kind       string `json:"kind"` // batch, half, quantize or recompute
	Text       string `json:"text"`
	Device     string `json:"device"`
	Peak       int64  `json:"peak"`
	Fits       bool   `json:"fits"`
	Recomputes bool   `json:"recomputes,omitempty"`
	Batch      int    `json:"batch,omitempty"`
	Limit      int64  `json:"limit,omitempty"` // that recomputation needs
	Code       string `json:"code,omitempty"`  // the cell, if the change is to that
}

// searchFor is how long the search for remedies may take.
const searchFor = 20 * time.Second

// A search looks for what would relieve one device.
type search struct {
	*foreseer
	device        string
	limited, free *trial
	calls         []callOf
}

func (f *foreseer) remedies(limited, free *trial) (all []Remedy) {
	f.deadline = time.Now().Add(searchFor)
	tight, _ := lists.Find(limited.devices, func(d pool.Prediction) bool { return isShort(d) || !limited.short() && d.Recomputed.Bytes > 0 })
	s := &search{f, tight.Device, limited, free, callsIn(f.Source.Text)}
	if tight.Overfull && tight.Start > tight.Limit || free.short() { // no change to the cell makes room for what is there, or for what never ends
		return nil
	}
	quick := slices.Concat(s.halves(), s.quantized()) // first, in case the time runs out
	return slices.Concat(s.smallerBatch(), quick, s.recomputation())
}

// attempt returns nil if a variant fails, or there is no time left.
func (s *search) attempt(v variant) *trial {
	if s.isLate() {
		return nil
	}
	t, _ := s.try(v) // a change that breaks the cell is no remedy
	return t
}

func (s *search) remedy(kind, text string, v variant, t *trial) Remedy {
	r := Remedy{Kind: kind, Text: text, Device: s.device, Peak: t.on(s.device).Peak, Fits: !t.short() && !v.unlimited, Recomputes: t.recomputes()}
	if v.source.Text != s.Source.Text {
		r.Code = v.source.Text
	}
	return r
}

// consider returns a remedy if the variant fits, or at least lowers the peak by a twentieth.
func (s *search) consider(kind, text string, v variant) []Remedy {
	t := s.attempt(v)
	if t != nil && t.short() {
		v.unlimited = true
		t = s.attempt(v)
	}
	if t == nil || !s.limited.short() && (v.unlimited || t.recomputes()) {
		return nil
	} else if peak := s.free.on(s.device).Peak; v.unlimited && t.on(s.device).Peak > peak-peak/20 {
		return nil
	}
	return []Remedy{s.remedy(kind, text, v, t)}
}

// A callOf is a call in the cell's text.
type callOf struct {
	qualifier string
	name, end lex.Token
	args      [][]lex.Token
}

func callsIn(text string) (calls []callOf) {
	tokens := slices.Concat(lex.Scan(text).Statements()...)
	for i, t := range tokens {
		if t.Kind != token.IDENT || i+1 == len(tokens) || tokens[i+1].Kind != token.LPAREN {
			continue
		}
		c, depth, start := callOf{name: t}, 0, i+2
		if i >= 2 && tokens[i-1].Kind == token.PERIOD {
			c.qualifier = tokens[i-2].Text
		}
		for k := start; k < len(tokens) && depth >= 0; k++ {
			switch tokens[k].Kind {
			case token.LPAREN, token.LBRACK, token.LBRACE:
				depth++
			case token.RPAREN, token.RBRACK, token.RBRACE:
				depth--
			}
			if (depth < 0 || depth == 0 && tokens[k].Kind == token.COMMA) && k > start {
				c.args, c.end, start = append(c.args, tokens[start:k]), tokens[k-1], k+1
			}
		}
		calls = append(calls, c)
	}
	return calls
}

// An edit replaces a part of the cell's text.
type edit struct {
	from, to int
	text     string
}

// edited returns the cell with a line before it, unless that is "", and with its lines' numbers as they were.
func (s *search) edited(first string, edits ...edit) variant {
	source := s.Source
	for _, e := range slices.SortedFunc(slices.Values(edits), func(a, b edit) int { return b.from - a.from }) {
		source.Text = source.Text[:e.from] + e.text + source.Text[e.to:]
	}
	if first != "" {
		source.Text, source.Line = first+"\n"+source.Text, source.Line-1
	}
	return variant{source: source}
}

// A knob is a way to set what may be the batch's size.
type knob struct {
	now      int
	set      func(n int) variant
	describe func(n int) string
}

var (
	batchName = regexp.MustCompile(`(?i)batch|^bs$|^b$|^bsz$`)
	// batchArgument says which argument of a function is the size of a batch, or the length of a first axis.
	batchArgument = map[string]int{"NewLoader": 1, "Batches": 2, "Rand": 0, "Randn": 0, "Zeros": 0, "Ones": 0, "Full": 1, "RandInt": 2, "Reshape": 0}
)

// knobs lists the likeliest first.
func (s *search) knobs() (all []knob) {
	session := s.Scope().Package().Scope()
	defined := definitionsIn(s.Source.Text)
	names := lists.Filter(append(lists.Map(defined, func(d [2]lex.Token) string { return d[0].Text }), session.Names()...), batchName.MatchString)
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(min(len(b), 2), min(len(a), 2)) })
	named := len(names)

	weights := map[int]bool{} // the lines that make any
	for _, part := range s.free.on(s.device).Parts {
		weights[part.Site.Line] = weights[part.Site.Line] || part.Role == pool.Weights && part.Site.Cell == s.Source.Cell
	}
	var literals, loaders [][]lex.Token
	for _, c := range s.calls {
		at, ok := batchArgument[c.name.Text]
		if f, declared := session.Lookup(c.name.Text).(*types.Func); declared && c.qualifier == "" {
			at = slices.IndexFunc(slices.Collect(f.Signature().Params().Variables()), func(v *types.Var) bool { return batchName.MatchString(v.Name()) })
			ok = at >= 0
		}
		if !ok || at >= len(c.args) || len(c.args[at]) != 1 || weights[s.lineOf(c.name)] {
			continue
		}
		switch arg := c.args[at][0]; {
		case arg.Kind == token.IDENT && !slices.Contains(names, arg.Text):
			names = append(names, arg.Text)
		case arg.Kind != token.INT:
		case c.name.Text == "NewLoader" || c.name.Text == "Batches":
			loaders = append(loaders, []lex.Token{arg})
		default:
			if i := slices.IndexFunc(literals, func(same []lex.Token) bool { return same[0].Text == arg.Text }); i >= 0 {
				literals[i] = append(literals[i], arg)
			} else {
				literals = append(literals, []lex.Token{arg})
			}
		}
	}
	byName := func(name string) []knob { return s.namedKnob(name, defined, session) }
	return slices.Concat(lists.FlatMap(names[:named], byName), lists.Map(loaders, s.literalKnob),
		lists.FlatMap(names[named:], byName), lists.Map(literals, s.literalKnob), s.tensorKnobs())
}

func (s *search) lineOf(t lex.Token) int { return s.Source.Position(t.Start).Line }

// definitionsIn finds each name that is given a whole number, as in "a, b := 1, 2" or "const n int = 3".
func definitionsIn(text string) (all [][2]lex.Token) {
	tokens := slices.Concat(lex.Scan(text).Statements()...)
	kind := func(i int) token.Token {
		if i < 0 || i >= len(tokens) {
			return token.SEMICOLON
		}
		return tokens[i].Kind
	}
	for i, t := range tokens {
		if t.Kind != token.DEFINE && t.Kind != token.ASSIGN || i == 0 {
			continue
		}
		first := i - 1
		if tokens[first].Text == "int" {
			first--
		}
		last := first
		for kind(first-1) == token.COMMA {
			first -= 2
		}
		for name, value := first, i+1; name <= last && kind(name) == token.IDENT; name, value = name+2, value+2 {
			if after := kind(value + 1); after != token.COMMA && after != token.SEMICOLON && after != token.RPAREN && tokens[value+1].Line == tokens[value].Line {
				break
			} else if kind(value) == token.INT {
				all = append(all, [2]lex.Token{tokens[name], tokens[value]})
			}
		}
	}
	return all
}

func (s *search) literalKnob(same []lex.Token) knob {
	now, _ := strconv.ParseInt(same[0].Text, 0, 0) // 0 is no knob
	lines := slices.Compact(lists.Map(same, func(t lex.Token) string { return strconv.Itoa(s.lineOf(t)) }))
	where := "line " + lines[0]
	if last := len(lines) - 1; last > 0 {
		where = "lines " + strings.Join(lines[:last], ", ") + " and " + lines[last]
	}
	return knob{int(now), func(n int) variant {
		return s.edited("", lists.Map(same, func(t lex.Token) edit { return edit{t.Start, t.End(), strconv.Itoa(n)} })...)
	}, func(int) string { return fmt.Sprintf("in place of %s on %s", same[0].Text, where) }}
}

func (s *search) namedKnob(name string, defined [][2]lex.Token, session *types.Scope) []knob {
	if d, ok := lists.Find(defined, func(d [2]lex.Token) bool { return d[0].Text == name }); ok {
		return []knob{s.literalKnob(d[1:])}
	}
	var now int64
	format := name + " = %d"
	if c, ok := session.Lookup(name).(*types.Const); ok && c.Val().Kind() == constant.Int {
		now, _ = constant.Int64Val(c.Val())
		format = "const " + format
	} else if v, ok := lists.Find(s.Scope().Variables(), func(v cell.Variable) bool { return v.Name == name }); ok && v.Value.CanInt() {
		now = v.Value.Int()
	}
	line := func(n int) string { return fmt.Sprintf(format, n) }
	return []knob{{int(now), func(n int) variant { return s.edited(line(n)) }, func(n int) string { return "with " + line(n) }}}
}

// tensorKnobs are for the variables that the cell mentions, by the lengths of their first axes.
func (s *search) tensorKnobs() (all []knob) {
	mentioned := lists.Set(lists.Map(slices.Concat(lex.Scan(s.Source.Text).Statements()...), func(t lex.Token) string { return t.Text }))
	byLength := map[int][]string{}
	for _, v := range s.Scope().Variables() {
		if !mentioned[v.Name] || !v.Value.IsValid() || v.Value.Type() != reflect.TypeFor[*tensor.Tensor]() {
			continue
		}
		info, ok := (*core.Tensor)(v.Value.Interface().(*tensor.Tensor)).Info()
		if !ok || info.Rank() == 0 {
			continue
		}
		length := info.Shape[0]
		line := func(n int) string {
			return strings.Join(lists.Map(byLength[length], func(name string) string { return fmt.Sprintf("%s = %[1]s.Slice(0, 0, %d)", name, n) }), "; ")
		}
		if byLength[length] = append(byLength[length], v.Name); len(byLength[length]) == 1 {
			all = append(all, knob{length, func(n int) variant { return s.edited(line(n)) }, func(n int) string { return "with " + line(n) }})
		}
	}
	return all
}

// smallerBatch finds the largest that fits as it is and, if the cell fails, the largest that does by recomputing.
func (s *search) smallerBatch() []Remedy {
	for _, k := range s.knobs() {
		if k.now < 2 {
			continue
		}
		half := k.set(k.now / 2)
		half.unlimited = true
		halved, whole := s.attempt(half), s.free.on(s.device).Peak
		if halved == nil || halved.on(s.device).Peak >= whole {
			continue
		}
		// The peak is about linear in the batch, which says where to look first.
		each := float64(whole-halved.on(s.device).Peak) / float64(k.now-k.now/2)
		likely := k.now - int(math.Ceil(float64(whole-s.limited.on(s.device).Limit)/each))
		var found []Remedy
		add := func(n int, t *trial) {
			r := s.remedy("batch", fmt.Sprintf("a batch of %s, %s", textfmt.Count(n), k.describe(n)), k.set(n), t)
			r.Batch = n
			found = slices.Insert(found, 0, r)
		}
		plain, t := s.largest(0, k.now, k.set, func(t *trial) bool { return !t.short() && !t.recomputes() }, likely+1, likely-likely/16-1)
		if t != nil {
			add(plain, t)
		}
		if s.mayRecompute() {
			n, _ := s.largest(plain, k.now, func(n int) variant {
				v, limit := k.set(n), s.limited.on(s.device).Limit
				v.limits = map[string]int64{s.device: limit - limit/margin}
				return v
			}, func(t *trial) bool { return !t.short() })
			if t := s.attempt(k.set(n)); n > plain && t != nil && !t.short() {
				add(n, t)
			}
		}
		if found != nil {
			return found
		}
	}
	return nil
}

// margin is the part of a limit that is kept spare when Grad recomputes. At its very
// edge, whether it gets by depends on where the cache's blocks happen to lie.
const margin = 16

func (s *search) mayRecompute() bool {
	return s.limited.short() && s.free.on(s.device).Differentiates
}

// largest returns the highest number between two whose variant passes, and its trial. If none does, that is good and nil.
// It starts with the numbers in first.
func (s *search) largest(good, bad int, with func(int) variant, passes func(*trial) bool, first ...int) (_ int, best *trial) {
	for bad-good > 1 {
		n := good + (bad-good)/2
		if len(first) > 0 {
			n, first = min(max(first[0], good+1), bad-1), first[1:]
		}
		if t := s.attempt(with(n)); t != nil && passes(t) {
			good, best = n, t
		} else {
			bad = n
		}
	}
	return good, best
}

func (s *search) halves() []Remedy {
	all := s.consider("half", "half precision, under tensor.Autocast(tensor.BFloat16, ...)", variant{source: s.Source, autocast: true})
	var edits []edit
	for _, c := range s.calls {
		if c.qualifier == "tensor" && slices.Contains([]string{"Rand", "Randn", "Zeros", "Ones", "Full"}, c.name.Text) {
			edits = append(edits, edit{c.name.Start, c.name.Start, "Of(tensor.BFloat16)."})
		}
	}
	if len(all) > 0 && all[0].Fits || edits == nil {
		return all
	}
	made := s.consider("half", "half precision, with each tensor made by tensor.Of(tensor.BFloat16)", s.edited("", edits...))
	if made != nil && (all == nil || made[0].Fits || made[0].Peak < all[0].Peak) {
		return made
	}
	return all
}

func (s *search) quantized() (found []Remedy) {
	for _, bits := range []int{8, 4} {
		option, edits := fmt.Sprintf("nlp.Quantize(%d)", bits), []edit(nil)
		for _, c := range s.calls {
			if c.name.Text == "LoadLM" && c.args != nil {
				edits = append(edits, edit{c.end.End(), c.end.End(), ", " + option})
			}
		}
		if edits != nil && (found == nil || !found[0].Fits) {
			found = s.consider("quantize", "weights of "+strconv.Itoa(bits)+" bits, with "+option, s.edited("", edits...))
		}
	}
	return found
}

// recomputation finds about the least limit under which Grad gets by.
func (s *search) recomputation() []Remedy {
	if !s.mayRecompute() {
		return nil
	}
	const steps = 32
	now, peak := s.limited.on(s.device).Limit, s.free.on(s.device).Peak
	limitAt := func(step int) int64 { return peak - (peak-now)*int64(step)/steps }
	under := func(limit int64) variant { return variant{source: s.Source, limits: map[string]int64{s.device: limit}} }
	step, _ := s.largest(0, steps, func(step int) variant { return under(limitAt(step)) }, func(t *trial) bool { return !t.short() })
	limit, _ := pool.ParseBytes(size(limitAt(step) + limitAt(step)/margin)) // so that it is what the report says
	if t := s.attempt(under(limit)); t != nil && t.recomputes() && limit > now && limit < peak {
		r := s.remedy("recompute", "recomputation, which Grad does by itself, once the pool may have "+size(limit), under(limit), t)
		r.Limit = limit
		return []Remedy{r}
	}
	return nil
}
