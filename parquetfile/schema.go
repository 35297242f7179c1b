package parquetfile

import (
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/siltdb/silt/internal/footer"
	"github.com/siltdb/silt/internal/schema"
)

// A Field is a column, or a group of them.
type Field struct {
	// Name is ignored for a list's element and for a map's key and value.
	Name string
	Type Type
	// Optional lets the field be null.
	Optional bool
	// Array makes it a bare repeated field: any number of values, none null.
	// Prefer a List, which more readers understand and which can be null.
	Array bool
	// Fields holds a Struct's fields, a List's element, or a Map's key and value.
	Fields []Field

	// Length fixes the size of each value of Bytes or of a Decimal.
	Length int
	// Precision and Scale are a Decimal's digits in all, and after the point.
	Precision, Scale int
	// Unit is what a Time or Timestamp counts: by default [time.Microsecond].
	Unit time.Duration
	// Local marks a Time or Timestamp as a reading of a clock in no stated zone.
	Local bool
}

// A Column is a leaf of a schema, which is what a file stores.
type Column struct {
	// Path names every group above the leaf, as in "tags.list.element".
	Path  string
	Field Field
	// MaxDef is the definition level of a value that is present, and MaxRep the
	// number of lists, maps and arrays around it.
	MaxDef, MaxRep int16
}

// A Schema is the fields of a file. It never changes.
type Schema struct {
	tree   *footer.Tree
	root   *node
	leaves []*node
	paths  map[string]*node
}

// NewSchema checks fields and makes a schema of them. Lists and maps take the
// standard three-level form.
func NewSchema(fields []Field) (*Schema, error) {
	root := footer.Element{Name: "schema", Children: thrift.New(int32(len(fields)))}
	elements, err := appendFields([]footer.Element{root}, nil, fields)
	if err != nil {
		return nil, err
	}
	tree, err := footer.NewTree(elements)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrSchema, err)
	}
	return schemaOf(tree)
}

func appendFields(elements []footer.Element, at schema.Path, fields []Field) (_ []footer.Element, err error) {
	if len(fields) == 0 {
		return nil, fieldError(at, errors.New("it has no fields"))
	}
	seen := make(map[string]bool, len(fields))
	for _, f := range fields {
		path := at.Child(f.Name)
		if f.Name == "" || !utf8.ValidString(f.Name) {
			return nil, fieldError(path, errors.New("a name must be UTF-8 and not empty"))
		} else if seen[f.Name] {
			return nil, fieldError(path, errors.New("two fields have that name"))
		}
		seen[f.Name] = true
		if elements, err = appendField(elements, path, f); err != nil {
			return nil, err
		}
	}
	return elements, nil
}

func appendField(elements []footer.Element, path schema.Path, f Field) ([]footer.Element, error) {
	if len(path) > 2*schema.MaxDepth {
		return nil, fieldError(path[:1], errors.New("it is nested too deep"))
	}
	e := footer.Element{Name: f.Name, Repetition: thrift.New(format.Required)}
	if f.Optional {
		e.Repetition.Set(format.Optional)
	} else if f.Array {
		e.Repetition.Set(format.Repeated)
	}
	if err := errors.Join(describe(&e, f), f.check()); err != nil {
		return nil, fieldError(path, err)
	}
	switch f.Type {
	case Struct:
		e.Children.Set(int32(len(f.Fields)))
		return appendFields(append(elements, e), path, f.Fields)
	case List, Map:
		fields, middle := slices.Clone(f.Fields), "list"
		fields[0].Name = "element"
		if f.Type == Map {
			middle, fields[0].Name, fields[1].Name = "key_value", "key", "value"
		}
		e.Children.Set(1)
		group := footer.Element{Name: middle, Repetition: thrift.New(format.Repeated), Children: thrift.New(int32(len(fields)))}
		return appendFields(append(elements, e, group), path.Child(middle), fields)
	}
	return append(elements, e), nil
}

func (f Field) check() error {
	switch {
	case f.Array && (f.Optional || f.Type == List || f.Type == Map):
		return errors.New("an array cannot be optional, or hold lists or maps; use a List")
	case f.Type.isLeaf() && len(f.Fields) > 0:
		return fmt.Errorf("a %s has no fields", f.Type)
	case f.Type == Null && !f.Optional:
		return errors.New("a Null must be optional")
	case f.Type == List && len(f.Fields) != 1:
		return errors.New("a List has one field, its element")
	case f.Type == Map && len(f.Fields) != 2:
		return errors.New("a Map has two fields, its key and its value")
	case f.Type == Map && (f.Fields[0].Optional || !f.Fields[0].Type.isLeaf()):
		return errors.New("a Map's key must be a leaf that is not optional")
	case f.Type != Struct && slices.ContainsFunc(f.Fields, func(f Field) bool { return f.Array }):
		return fmt.Errorf("a %s cannot hold an array directly; use a List", f.Type)
	}
	return nil
}

func fieldError(path schema.Path, err error) error {
	if len(path) == 0 {
		return fmt.Errorf("%w: %w", ErrSchema, err)
	}
	return fmt.Errorf("%w: field %q: %w", ErrSchema, path.String(), err)
}

// Fields returns the top-level fields.
func (s *Schema) Fields() []Field { return s.root.field().Fields }

// Field returns the field at a path, such as "address" or "address.line1".
// The inner groups of lists and maps may be left out: "pets.name" is
// "pets.list.element.name". Quote a name that holds a dot: `"a.b".c`.
func (s *Schema) Field(path string) (Field, bool) {
	n := s.find(path)
	if n == nil {
		return Field{}, false
	}
	return n.field(), true
}

// Columns returns the leaves, in the file's order.
func (s *Schema) Columns() []Column {
	columns := make([]Column, len(s.leaves))
	for i, n := range s.leaves {
		columns[i] = n.column()
	}
	return columns
}

func (s *Schema) find(path string) *node {
	for _, p := range schema.Readings(path) {
		if n := s.paths[p.String()]; n != nil {
			return n
		} else if stored := s.tree.Lookup(p); stored != nil { // In another case.
			return s.paths[stored.Path.String()]
		}
	}
	return nil
}

// leaf finds a column. A list of single values stands for its element.
func (s *Schema) leaf(path string) (*node, error) {
	n := s.find(path)
	for n != nil && n.Type == List {
		n = n.children[0]
	}
	if n != nil && n.isLeaf() {
		return n, nil
	}
	var known []string
	for _, leaf := range s.leaves[:min(len(s.leaves), 30)] {
		known = append(known, leaf.path())
	}
	return nil, fmt.Errorf("%w: there is no column %q; expected one such as %q", ErrSchema, path, known)
}
