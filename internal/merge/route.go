package merge

import (
	"bytes"
	"slices"
)

// A Way is how a group of files is merged.
type Way string

// The ways, the cheapest first. All give the same rows in the same order of keys.
const (
	// Copy puts the row groups' bytes under a new footer.
	Copy Way = "copy"
	// Concat encodes small row groups anew, file after file, and copies large ones.
	Concat Way = "concat"
	// Interleave is a k-way merge of sorted files, where their key ranges overlap.
	// It copies the large row groups that lie outside the overlaps.
	Interleave Way = "interleave"
	// Resort sorts unsorted files into runs, and interleaves those.
	Resort Way = "resort"
	// Sort is DuckDB's ORDER BY: the general way, for the types that DuckDB keeps.
	Sort Way = "sort"
)

// A cluster is sorted files whose spans overlap each other's and no others.
// They are in the order in which they start.
type cluster []*input

// clusters arranges sorted inputs by key. Without keys each stands alone, and
// they keep their order.
func clusters(inputs []*input) []cluster {
	inputs = slices.DeleteFunc(slices.Clone(inputs), func(in *input) bool { return in.rows == 0 })
	slices.SortStableFunc(inputs, func(a, b *input) int {
		if c := bytes.Compare(a.low, b.low); c != 0 {
			return c
		}
		return bytes.Compare(a.high, b.high)
	})
	var all []cluster
	var high []byte
	for _, in := range inputs {
		if len(all) == 0 || bytes.Compare(in.low, high) >= 0 {
			all = append(all, nil)
		}
		all[len(all)-1] = append(all[len(all)-1], in)
		if bytes.Compare(in.high, high) > 0 {
			high = in.high
		}
	}
	return all
}

// A load is what some open files take.
type load struct {
	files  int
	memory int64
}

func (l load) plus(in *input) load { return load{l.files + 1, l.memory + in.memory} }

// exceeds lets two files be open whatever they take, or nothing could merge.
func (l load) exceeds(budget load) bool {
	return l.files > 2 && (l.files > budget.files || l.memory > budget.memory)
}

// fits reports whether the files that are open at once always stay within budget.
func (c cluster) fits(budget load) bool {
	var open []*input
	for _, in := range c {
		open = append(slices.DeleteFunc(open, func(o *input) bool { return bytes.Compare(o.high, in.low) < 0 }), in)
		var l load
		for _, o := range open {
			l = l.plus(o)
		}
		if l.exceeds(budget) {
			return false
		}
	}
	return true
}

// batches cuts a cluster into parts that each fit the budget.
func (c cluster) batches(budget load) (parts []cluster) {
	var l load
	for _, in := range c {
		if l = l.plus(in); len(parts) == 0 || l.exceeds(budget) {
			parts, l = append(parts, nil), load{}.plus(in)
		}
		parts[len(parts)-1] = append(parts[len(parts)-1], in)
	}
	return parts
}
