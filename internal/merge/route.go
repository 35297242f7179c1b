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
