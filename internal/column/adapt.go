package column

import "github.com/siltdb/silt/internal/footer"

// An Adapter reads a file's rows as a leaf of a wider schema, one that
// footer.Unite has made of the file's and others. Only levels change.
type Adapter struct {
	reader *Reader // nil if every row is null at the top
	def    []int16 // the wider schema's level for each of the file's; nil if the same

	// Where the file lacks the leaf, another leaf under the same group shows in
	// which rows that group is present, and how often.
	guide *Vector
	rep   int16 // the group's
}

// Adapt reads leaf, of the schema wide, from a file whose own schema is tree.
func (f *File) Adapt(tree, wide *footer.Tree, leaf *footer.Node) *Adapter {
	if tree == wide {
		return &Adapter{reader: f.Column(leaf)}
	}
	// Go down both schemas for as long as the file's has the way.
	have, want := tree.Root, wide.Root
	levels := [][2]int16{{0, 0}}
	for want != leaf {
		next := childToward(want, leaf)
		match := have.Match(want, next)
		if match == nil || match.OnlyNull() && !next.OnlyNull() {
			break
		}
		have, want = match, next
		levels = append(levels, [2]int16{have.Def, want.Def})
	}
	a := &Adapter{def: []int16{want.Def}}
	if want != leaf && have.Def == 0 {
		return a
	}
	source := tree.Leaves[have.Leaf]
	a.reader, a.def = f.Column(source), make([]int16, source.Def+1)
	if want != leaf {
		a.guide, a.rep = NewVector(source), have.Rep
	}
	for _, level := range levels {
		for d := level[0]; d <= source.Def; d++ {
			a.def[d] = level[1]
		}
	}
	return a
}

func childToward(group, leaf *footer.Node) *footer.Node {
	var child *footer.Node
	for _, f := range group.Fields {
		if f.Leaf <= leaf.Leaf {
			child = f
		}
	}
	return child
}

// Read appends the next n rows to v.
func (a *Adapter) Read(v *Vector, n int) error {
	if a.reader == nil {
		v.Def = appendRepeat(v.Def, a.def[0], n)
		if v.Leaf.Rep > 0 {
			v.Rep = appendRepeat(v.Rep, 0, n)
		}
		return nil
	}
	if a.guide != nil {
		return a.readAbsent(v, n)
	}
	start := len(v.Def)
	if err := a.reader.Read(v, n); err != nil || a.def == nil || v.Leaf.Def == 0 {
		return err
	}
	if a.reader.leaf.Def == 0 {
		v.Def = appendRepeat(v.Def, 0, n)
	}
	for i, d := range v.Def[start:] {
		v.Def[start+i] = a.def[d]
	}
	return nil
}

func (a *Adapter) readAbsent(v *Vector, n int) error {
	a.guide.Reset()
	if err := a.reader.Read(a.guide, n); err != nil {
		return err
	}
	for i, d := range a.guide.Def {
		var rep int16
		if a.guide.Leaf.Rep > 0 {
			if rep = a.guide.Rep[i]; rep > a.rep {
				continue // A repeat of something inside the group.
			}
		}
		if v.Def = append(v.Def, a.def[d]); v.Leaf.Rep > 0 {
			v.Rep = append(v.Rep, rep)
		}
	}
	return nil
}

// Close gives the page buffers back.
func (a *Adapter) Close() {
	if a.reader != nil {
		a.reader.Close()
	}
}
