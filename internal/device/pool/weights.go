package pool

// A WeightName is a buffer's path in a model of so many tensors.
type WeightName struct {
	Path      string
	ModelSize int
}

// String returns the path, or "" if n is nil.
func (n *WeightName) String() string {
	if n == nil {
		return ""
	}
	return n.Path
}

// Whereabouts are an op's place in a model.
type Whereabouts struct {
	Weight uint64 // the ID of the last weight on the way to its result, or 0
	Named  bool   // that had a name by then
	Reads  bool   // the op itself reads it
}

// NameOf returns the name of the live buffer with an ID, or nil.
func NameOf(id uint64) (name *WeightName) {
	for _, d := range InUse() {
		d.mu.Lock()
		for b := d.buffers; b != nil && b.id >= id; b = b.next {
			if b.id == id {
				name = b.Name.Load()
			}
		}
		d.mu.Unlock()
	}
	return name
}
