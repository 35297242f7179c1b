package merge

import (
	"bytes"
	"slices"

	"github.com/siltdb/silt/internal/table"
)

// carve takes out of a cluster the row groups that nothing else overlaps, where
// they can be copied. Files of a stream mostly overlap only at their ends, and
// late rows touch little of a large file.
func (j *job) carve(c cluster) (plan []cluster) {
	if len(c) == 1 {
		return []cluster{c}
	}
	var pieces, mixed []*input
	for _, in := range c {
		for i, g := range in.groups {
			piece := *in
			piece.skipped, piece.groups, piece.rows, piece.span = i, in.groups[i:i+1], g.rows, g.span
			pieces = append(pieces, &piece)
		}
	}
	for _, part := range clusters(pieces) {
		if len(part) > 1 || !j.canCopy(part[0]) {
			mixed = append(mixed, part...)
			continue
		}
		plan, mixed = append(plan, clusters(rejoin(mixed))...), nil
		if last := len(plan) - 1; last < 0 || len(plan[last]) > 1 || !plan[last][0].extend(part[0]) {
			plan = append(plan, part)
		}
	}
	return append(plan, clusters(rejoin(mixed))...)
}

// rejoin puts a file's pieces together again, as each would cost a read of its footer.
func rejoin(pieces []*input) []*input {
	last := map[*table.File]*input{}
	return slices.DeleteFunc(pieces, func(piece *input) bool {
		if before := last[piece.File]; before != nil && before.extend(piece) {
			return true
		}
		last[piece.File] = piece
		return false
	})
}

// extend takes in another piece, if that comes next in the same file.
func (in *input) extend(next *input) bool {
	if in.File != next.File || in.skipped+len(in.groups) != next.skipped {
		return false
	}
	in.groups, in.rows = in.groups[:len(in.groups)+len(next.groups)], in.rows+next.rows
	if bytes.Compare(next.high, in.high) > 0 {
		in.high = next.high
	}
	return true
}
