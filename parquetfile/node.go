package parquetfile

import (
	"fmt"

	"github.com/parquet-go/parquet-go/format"

	"github.com/siltdb/silt/internal/footer"
	"github.com/siltdb/silt/internal/schema"
)

// A node is a field by what it means. Every way to spell a list, an array
// included, becomes a List node with one child.
type node struct {
	form
	stored   *footer.Node
	optional bool
	array    bool
	// def is the definition level at which the field is not null. A list or map
	// has entries at def+1, and each after its first comes at repetition level rep.
	def, rep    int16
	children    []*node
	first, last int // its leaves are first to last-1
}

func (n *node) name() string { return n.stored.Name }
func (n *node) path() string { return n.stored.Path.String() }

func (n *node) column() Column {
	f := n.field()
	f.Array = n.stored.Repetition.V == format.Repeated
	return Column{Path: n.path(), Field: f, MaxDef: n.def, MaxRep: n.rep}
}

func (n *node) field() Field {
	if n.array {
		f := n.children[0].field()
		f.Array = true
		return f
	}
	f := Field{Name: n.name(), Type: n.Type, Optional: n.optional, Precision: n.precision, Scale: n.scale, Unit: n.unit, Local: n.local}
	if n.Type == Bytes || n.Type == Decimal {
		f.Length = n.length
	}
	for _, c := range n.children {
		child := c.field()
		if c.array && n.Type != Struct { // An old list of lists.
			child.Array = false
			child = Field{Name: c.name(), Type: List, Fields: []Field{child}}
		}
		f.Fields = append(f.Fields, child)
	}
	return f
}

func schemaOf(tree *footer.Tree) (*Schema, error) {
	s := &Schema{tree: tree, root: groupNode(tree.Root, Struct, tree.Root.Fields), paths: map[string]*node{}}
	return s, s.index(s.root, nil)
}

func fieldNode(p *footer.Node) *node {
	n := valueNode(p)
	if p.Repetition.V == format.Repeated {
		return &node{form: form{Type: List}, stored: p, array: true, def: p.Def - 1, rep: p.Rep, children: []*node{n}}
	}
	n.optional = p.Repetition.V == format.Optional
	return n
}

// valueNode reads p without regard to its repetition. For lists it follows the
// format's rules of backward compatibility.
func valueNode(p *footer.Node) *node {
	if p.IsLeaf() {
		return &node{form: formOf(&p.Element), stored: p, def: p.Def, rep: p.Rep}
	}
	if len(p.Fields) != 1 || p.Fields[0].Repetition.V != format.Repeated {
		return groupNode(p, Struct, p.Fields)
	}
	middle := p.Fields[0]
	var n *node
	switch logicalOf(&p.Element).(type) {
	case *format.ListType:
		if len(middle.Fields) == 1 && middle.Fields[0].Repetition.V != format.Repeated &&
			middle.Name != "array" && middle.Name != p.Name+"_tuple" {
			n = groupNode(p, List, middle.Fields)
		} else {
			n = groupNode(p, List, nil)
			n.children = []*node{valueNode(middle)}
		}
	case *format.MapType:
		if len(middle.Fields) == 2 {
			n = groupNode(p, Map, middle.Fields)
		} else if len(middle.Fields) == 1 { // Keys alone.
			n = groupNode(p, List, middle.Fields)
		}
	}
	if n == nil {
		return groupNode(p, Struct, p.Fields)
	}
	n.rep = middle.Rep
	return n
}

func groupNode(p *footer.Node, t Type, fields []*footer.Node) *node {
	n := &node{form: form{Type: t}, stored: p, def: p.Def, rep: p.Rep}
	for _, f := range fields {
		n.children = append(n.children, fieldNode(f))
	}
	return n
}

// index numbers the leaves, and records each node under its full path and under
// its short one. A full path wins over a short one, and an outer node over an
// inner one.
func (s *Schema) index(n *node, short schema.Path) error {
	if n != s.root {
		if old := s.paths[n.path()]; old == nil || old.path() != n.path() {
			s.paths[n.path()] = n
		}
		if s.paths[short.String()] == nil {
			s.paths[short.String()] = n
		}
	}
	n.first = len(s.leaves)
	if n.isLeaf() {
		s.leaves = append(s.leaves, n)
	}
	for _, c := range n.children {
		path := short
		if n.Type != List {
			path = short.Child(c.name())
		}
		if err := s.index(c, path); err != nil {
			return err
		}
	}
	n.last = len(s.leaves)
	switch {
	case n != s.root && n.first == n.last:
		return fmt.Errorf("%w: group %q has no columns", ErrInvalid, n.path())
	case n.physical < format.Boolean || n.physical > format.FixedLenByteArray,
		n.physical == format.FixedLenByteArray && n.length < 1,
		n.stored.Repetition.V < format.Required || n.stored.Repetition.V > format.Repeated:
		return fmt.Errorf("%w: field %q has no valid type", ErrInvalid, n.path())
	}
	return nil
}
