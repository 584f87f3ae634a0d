package pool

// A block is a run of bytes in a segment, either free or under one buffer.
type block struct {
	addr       uintptr
	size       int64
	prev, next *block // neighbours in the segment
	owner      policy // that placed it, while it is in use
	free       bool
	small      bool // in a segment for small buffers

	left, right *block // in a freeSet
}

func (b *block) end() uintptr { return b.addr + uintptr(b.size) }

func (b *block) before(o *block) bool {
	return b.size < o.size || b.size == o.size && b.addr < o.addr
}

// priority scatters addresses, which keeps a freeSet balanced.
func (b *block) priority() uint64 {
	h := uint64(b.addr) * 0x9e3779b97f4a7c15
	return (h ^ h>>32) * 0xd6e8feb86659fd93
}

// A freeSet is a treap of blocks ordered by size, then address.
type freeSet struct{ root *block }

func (s *freeSet) insert(b *block) {
	at, priority := &s.root, b.priority()
	for *at != nil && (*at).priority() > priority {
		at = (*at).toward(b)
	}
	rest, left, right := *at, &b.left, &b.right
	for rest != nil {
		if rest.before(b) {
			*left, left, rest = rest, &rest.right, rest.right
		} else {
			*right, right, rest = rest, &rest.left, rest.left
		}
	}
	*left, *right, *at = nil, nil, b
}

func (s *freeSet) remove(b *block) {
	at := &s.root
	for *at != b {
		at = (*at).toward(b)
	}
	left, right := b.left, b.right
	for left != nil && right != nil {
		if left.priority() > right.priority() {
			*at, at, left = left, &left.right, left.right
		} else {
			*at, at, right = right, &right.left, right.left
		}
	}
	if *at = left; left == nil {
		*at = right
	}
	b.left, b.right = nil, nil
}

// toward returns the link to follow from b to reach target.
func (b *block) toward(target *block) **block {
	if target.before(b) {
		return &b.left
	}
	return &b.right
}

// smallest returns the first block of at least size bytes, or nil.
func (s *freeSet) smallest(size int64) *block {
	var best *block
	for b := s.root; b != nil; {
		if b.size >= size {
			best, b = b, b.left
		} else {
			b = b.right
		}
	}
	return best
}

func (s *freeSet) largestSize() int64 {
	var size int64
	for b := s.root; b != nil; b = b.right {
		size = b.size
	}
	return size
}

// appendInOrder appends the tree under b.
func appendInOrder(list []*block, b *block) []*block {
	if b == nil {
		return list
	}
	return appendInOrder(append(appendInOrder(list, b.left), b), b.right)
}
