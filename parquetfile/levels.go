package parquetfile

import (
	"fmt"
	"slices"

	"github.com/parquet-go/parquet-go/format"

	"github.com/siltdb/silt/internal/column"
	"github.com/siltdb/silt/internal/footer"
)

// Levels place the values of a column in their rows. They have one entry for
// each value, and one for each null, empty list and empty map on the way to it.
type Levels struct {
	// Rep holds repetition levels: 0 starts a row, and n continues the nth list
	// from the top. A column in no list, map or array has none.
	Rep []int16
	// Def holds definition levels: how many of the optional or repeated fields
	// on the column's path are present. An entry has a value only at the
	// column's MaxDef. Without them every entry has a value.
	Def []int16
}

// check holds levels against the number of values that they come with, for the
// leaf n, and returns how many entries there are.
func (l Levels) check(n *node, values int) (entries int, err error) {
	entries = values
	if l.Def != nil {
		if i := slices.IndexFunc(l.Def, func(d int16) bool { return d < 0 || d > n.def }); i >= 0 {
			return 0, levelError(n, "definition level %d at entry %d; expected 0 to %d", l.Def[i], i, n.def)
		}
		if present := countLevel(l.Def, n.def); present != values {
			return 0, levelError(n, "%d values, and definition levels for %d", values, present)
		}
		entries = len(l.Def)
	}
	if len(l.Rep) != entries && (l.Rep != nil || n.rep > 0) {
		return 0, levelError(n, "%d entries, and %d repetition levels", entries, len(l.Rep))
	}
	if i := slices.IndexFunc(l.Rep, func(r int16) bool { return r < 0 || r > n.rep }); i >= 0 {
		return 0, levelError(n, "repetition level %d at entry %d; expected 0 to %d", l.Rep[i], i, n.rep)
	}
	return entries, nil
}

func countLevel(levels []int16, level int16) (n int) {
	for _, l := range levels {
		if l == level {
			n++
		}
	}
	return n
}

// listLength counts the entries of the list, of repetition level rep, that levels
// start with. The list must not be empty.
func listLength(levels []int16, rep int16) int {
	n := 1
	for _, r := range levels[1:] {
		if r < rep {
			break
		} else if r == rep {
			n++
		}
	}
	return n
}

func levelError(n *node, format string, args ...any) error {
	return fmt.Errorf("%w: column %q has %s", ErrLevels, n.path(), fmt.Sprintf(format, args...))
}

// ancestry returns the fields from the top of the schema down to a leaf.
func (s *Schema) ancestry(leaf int) []*footer.Node {
	var line []*footer.Node
	for p := s.tree.Root; !p.IsLeaf(); {
		next := slices.IndexFunc(p.Fields, func(f *footer.Node) bool { return f.Leaf > leaf })
		if next < 0 {
			next = len(p.Fields)
		}
		p = p.Fields[next-1]
		line = append(line, p)
	}
	return line
}

// checkGroup checks that columns, each with levels in range, make up whole rows.
func (s *Schema) checkGroup(group []*column.Vector) error {
	rows := group[0].Rows()
	for i, v := range group {
		if err := s.checkLists(i, Levels{v.Rep, v.Def}); err != nil {
			return err
		}
		if i == 0 {
			continue
		}
		if v.Rows() != rows {
			return levelError(s.leaves[i], "%d rows, and column %q has %d", v.Rows(), s.leaves[0].path(), rows)
		}
		if err := s.checkNeighbours(i, Levels{group[i-1].Rep, group[i-1].Def}, Levels{v.Rep, v.Def}); err != nil {
			return err
		}
	}
	return nil
}

// checkLists checks that each entry that continues a list is in one that has begun.
func (s *Schema) checkLists(leaf int, l Levels) error {
	inList := []int16{0} // the definition level that each repetition level needs
	for _, p := range s.ancestry(leaf) {
		if p.Repetition.V == format.Repeated {
			inList = append(inList, p.Def)
		}
	}
	for i, r := range l.Rep {
		switch {
		case r == 0:
		case i == 0:
			return levelError(s.leaves[leaf], "repetition level %d first; a row starts with 0", r)
		case min(l.Def[i-1], l.Def[i]) < inList[r]:
			return levelError(s.leaves[leaf], "entry %d continuing a list that the definition levels call null or empty", i)
		}
	}
	return nil
}

// checkNeighbours checks that a leaf and the one before it, which have as many
// rows, tell the same about the groups that they share: where those are null,
// and how often they repeat. If all neighbours agree then all leaves do.
func (s *Schema) checkNeighbours(leaf int, a, b Levels) error {
	shared, before := s.tree.Root, s.ancestry(leaf-1)
	for depth, p := range s.ancestry(leaf) {
		if p != before[depth] {
			break
		}
		shared = p
	}
	if shared.Def == 0 {
		return nil
	}
	for i, j := 0, 0; i < len(a.Def) || j < len(b.Def); i, j = a.next(i, shared.Rep), b.next(j, shared.Rep) {
		if i == len(a.Def) || j == len(b.Def) || min(a.Def[i], shared.Def) != min(b.Def[j], shared.Def) ||
			shared.Rep > 0 && a.Rep[i] != b.Rep[j] {
			return fmt.Errorf("%w: columns %q and %q disagree about %q, at their entries %d and %d",
				ErrLevels, s.leaves[leaf-1].path(), s.leaves[leaf].path(), shared.Path.String(), i, j)
		}
	}
	return nil
}

// next returns the first entry after i that repeats at level rep or further out.
func (l Levels) next(i int, rep int16) int {
	for i++; i < len(l.Rep) && l.Rep[i] > rep; i++ {
	}
	return i
}

// A route takes one of the caller's columns into the file's.
type route struct {
	file *node
	defs []int16 // the file's definition level for each of the caller's
}

// routes appends those of the leaves under l, given the levels above it.
func (l *link) routes(routes []route, defs []int16) []route {
	defs = append(defs[:l.ours.def:l.ours.def], l.file.def)
	switch l.ours.Type {
	case List, Map:
		defs = append(defs, l.file.def+1)
	case Struct:
	default:
		return append(routes, route{l.file, defs})
	}
	for _, c := range l.children {
		routes = c.routes(routes, defs)
	}
	return routes
}

// putLevels appends checked levels to the file's column.
func (r route) putLevels(v *column.Vector, l Levels, entries int) {
	if r.file.rep > 0 {
		v.Rep = append(v.Rep, l.Rep...)
	}
	if r.file.def == 0 {
		return
	}
	v.Def = slices.Grow(v.Def, entries)
	for i := range entries {
		def := r.file.def
		if l.Def != nil {
			def = r.defs[l.Def[i]]
		}
		v.Def = append(v.Def, def)
	}
}
