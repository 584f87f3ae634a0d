package memory

import (
	"cmp"
	"fmt"
	"go/token"
	"maps"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/base/textfmt"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/show/render"
)

// A holding is some buffers of one device, under one name.
type holding struct {
	name    string // of a variable; empty for the buffers of one site that none reaches
	buffers []*buffer
	bytes   int64
}

// holdings puts each buffer in exactly one holding. The largest comes first.
func holdings(buffers []*buffer) []*holding {
	type key struct {
		name string
		site callctx.Site
	}
	var all []*holding
	byKey := map[key]*holding{}
	for _, b := range buffers {
		k := key{site: b.Site}
		if len(b.uses) > 0 {
			k = key{name: b.uses[0].variable}
		}
		if byKey[k] == nil {
			byKey[k] = &holding{name: k.name}
			all = append(all, byKey[k])
		}
		byKey[k].add(b)
	}
	slices.SortStableFunc(all, func(a, b *holding) int { return cmp.Compare(b.bytes, a.bytes) })
	return all
}

// holders describes each holding, with its key-value caches apart from the rest,
// and what loaders have prefetched.
func (in *Inspector) holders(buffers []*buffer) (all []Holder) {
	var ahead holding
	for _, b := range buffers {
		if b.Prefetched {
			ahead.add(b)
		}
	}
	if ahead.bytes > 0 {
		holder := in.describe(&ahead)
		holder.Name, holder.origin, holder.note = "(prefetched by loaders)", place(ahead.buffers[0].Site), "freed when the loop ends; dataset.Prefetch limits it"
		all = append(all, holder)
	}
	for _, isCache := range []bool{false, true} {
		all = append(all, lists.Map(holdings(lists.Filter(buffers, func(b *buffer) bool { return b.KVCache == isCache && !b.Prefetched })), in.describe)...)
	}
	slices.SortStableFunc(all, func(a, b Holder) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return all
}

func (h *holding) add(b *buffer) { h.buffers, h.bytes = append(h.buffers, b), h.bytes+b.Bytes }

func (in *Inspector) describe(h *holding) Holder {
	oldest := h.buffers[0]
	largest := slices.MaxFunc(h.buffers, func(a, b *buffer) int { return cmp.Compare(a.Bytes, b.Bytes) })
	holder := Holder{
		Name: h.name, Device: oldest.Device.String(), Bytes: h.bytes, Cell: oldest.Site.Cell,
		contents: textfmt.Plural(len(h.buffers), "buffer"), origin: place(largest.Site),
	}
	if holder.KVCache = oldest.KVCache; holder.KVCache {
		holder.contents = "key-value cache"
	}
	if h.name == "" {
		holder.Name, holder.origin = "(made in "+place(oldest.Site)+")", ""
		if oldest.Site.Cell == 0 {
			holder.Name = "(made outside any cell)"
		}
		holder.note = in.lineAt(oldest.Site)
		return holder
	}
	if holder.KVCache {
		holder.note = h.sharingNote()
		return holder
	}
	u, where := largest.uses[0], ""
	if len(h.buffers) > 1 {
		where = "largest " + render.Clip(u.String())
	} else if holder.contents = u.shape(); u.path != nil {
		where = "at " + render.Clip(u.String())
	}
	holder.note = join(where, h.sharingNote(), h.viewNote())
	return holder
}

func (u use) shape() string { return fmt.Sprintf("%v %v", u.Shape, u.DType) }

// sharers returns the other variables that reach any of the buffers.
func (h *holding) sharers() []string {
	uses := lists.FlatMap(h.buffers, func(b *buffer) []use { return b.uses })
	others := lists.Set(lists.Map(uses, func(u use) string { return u.variable }))
	delete(others, h.name)
	return slices.Sorted(maps.Keys(others))
}

func (h *holding) sharingNote() string {
	if others := h.sharers(); len(others) > 0 {
		return "shared with " + list(others)
	}
	return ""
}

// views returns the buffers that only small views hold, and those views' bytes.
func (h *holding) views() (pinned holding, bytes int64) {
	for _, b := range h.buffers {
		if seen, ok := b.onlySmallViews(); ok {
			pinned.add(b)
			bytes += seen
		}
	}
	return pinned, bytes
}

func (h *holding) viewNote() string {
	pinned, bytes := h.views()
	switch {
	case pinned.bytes == 0:
		return ""
	case len(pinned.buffers) > 1 || len(pinned.buffers[0].uses) > 1:
		return fmt.Sprintf("views of %s keep %s: keep their Clone() instead", size(bytes), size(pinned.bytes))
	}
	view := pinned.buffers[0].uses[0].String()
	if strings.ContainsAny(view, " …") {
		view = "its "
	} else {
		view += "."
	}
	return fmt.Sprintf("a view of %s keeps %s: keep %sClone() instead", size(bytes), size(pinned.bytes), view)
}

// lineAt returns the user's code at a site, or "".
func (in *Inspector) lineAt(site callctx.Site) string {
	source, ok := in.Source(site.Cell)
	if !ok {
		return ""
	}
	line, _ := source.LineAt(token.Position{Filename: source.Name, Line: site.Line})
	return render.Clip(strings.Join(strings.Fields(line), " "))
}

// Quote gives a site with its code.
func (in *Inspector) Quote(site callctx.Site) string {
	if line := in.lineAt(site); line != "" {
		return place(site) + ": " + line
	}
	return place(site)
}

func place(site callctx.Site) string {
	if site.Cell == 0 {
		return "no cell"
	}
	return fmt.Sprintf("cell %d, line %d", site.Cell, site.Line)
}

func size(bytes int64) string { return pool.FormatBytes(bytes) }

func list(names []string) string {
	const most = 4
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most-1], ", "), len(names)-most+1)
	}
	return strings.Join(names, ", ")
}

// join joins the notes that are not empty.
func join(notes ...string) string {
	return strings.Join(slices.DeleteFunc(notes, func(note string) bool { return note == "" }), "; ")
}
