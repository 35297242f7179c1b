package parquetfile

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"unsafe"

	"github.com/siltdb/silt/internal/column"
)

// A shredder splits the Go value at p among a file's columns. Its first entry in
// each has repetition level rep.
type shredder func(out []*column.Vector, p unsafe.Pointer, rep int16) error

func newShredder(s *slot, l *link) (shredder, error) {
	present, err := valueShredder(s, l)
	if err != nil {
		return nil, err
	}
	file := l.file
	null := func(out []*column.Vector, rep int16) error {
		if !file.optional {
			return valueError(file, errors.New("a pointer is nil where a value is required"))
		}
		file.putNothing(out, file.def-1, rep)
		return nil
	}
	switch {
	case s.pointer:
		return func(out []*column.Vector, p unsafe.Pointer, rep int16) error {
			if p = *(*unsafe.Pointer)(p); p == nil {
				return null(out, rep)
			}
			return present(out, p, rep)
		}, nil
	case l.ours.optional && file.optional:
		return func(out []*column.Vector, p unsafe.Pointer, rep int16) error {
			if s.at(p).IsZero() {
				return null(out, rep)
			}
			return present(out, p, rep)
		}, nil
	}
	return present, nil
}

func (s *slot) at(p unsafe.Pointer) reflect.Value { return reflect.NewAt(s.typ, p).Elem() }

// putNothing adds an entry with no value to each of n's leaves.
func (n *node) putNothing(out []*column.Vector, def, rep int16) {
	if n.isLeaf() {
		n.putLevels(out[n.first], def, rep)
	}
	for _, c := range n.children {
		c.putNothing(out, def, rep)
	}
}

func (n *node) putLevels(v *column.Vector, def, rep int16) {
	if n.def > 0 {
		v.Def = append(v.Def, def)
	}
	if n.rep > 0 {
		v.Rep = append(v.Rep, rep)
	}
}

// valueShredder is for a value that is not null.
func valueShredder(s *slot, l *link) (shredder, error) {
	file := l.file
	if file.isLeaf() {
		c, err := codecOf(s.typ, l.ours.form, file)
		return func(out []*column.Vector, p unsafe.Pointer, rep int16) error {
			v := out[file.first]
			file.putLevels(v, file.def, rep)
			if err := c.put(v, p); err != nil {
				return valueError(file, err)
			}
			return nil
		}, err
	}
	children := make([]shredder, len(l.children))
	for i, c := range l.children {
		var err error
		if children[i], err = newShredder(s.children[i], c); err != nil {
			return nil, err
		}
	}
	switch file.Type {
	case List:
		return listShredder(s, file, children[0]), nil
	case Map:
		return mapShredder(s, file, children[0], children[1]), nil
	}
	return func(out []*column.Vector, p unsafe.Pointer, rep int16) error {
		for i, shred := range children {
			if err := shred(out, unsafe.Add(p, s.children[i].offset), rep); err != nil {
				return err
			}
		}
		return nil
	}, nil
}

func listShredder(s *slot, file *node, element shredder) shredder {
	size := s.typ.Elem().Size()
	return func(out []*column.Vector, p unsafe.Pointer, rep int16) error {
		list := *(*[]struct{})(p) // Every slice has this header.
		if len(list) == 0 {
			file.putNothing(out, file.def, rep)
		}
		first := unsafe.Pointer(unsafe.SliceData(list))
		for i := range uintptr(len(list)) {
			if err := element(out, unsafe.Add(first, i*size), rep); err != nil {
				return err
			}
			rep = file.rep
		}
		return nil
	}
}

// mapShredder writes entries in the order of their keys, so that equal rows make
// equal files.
func mapShredder(s *slot, file *node, key, value shredder) shredder {
	compare := keyOrder(s.typ.Key())
	// These grow to the largest map, and serve them all.
	type entry struct{ key, value reflect.Value }
	var entries []entry
	return func(out []*column.Vector, p unsafe.Pointer, rep int16) error {
		n := 0
		for it := s.at(p).MapRange(); it.Next(); n++ {
			if n == len(entries) {
				entries = append(entries, entry{reflect.New(s.typ.Key()).Elem(), reflect.New(s.typ.Elem()).Elem()})
			}
			entries[n].key.SetIterKey(it)
			entries[n].value.SetIterValue(it)
		}
		if n == 0 {
			file.putNothing(out, file.def, rep)
		}
		slices.SortFunc(entries[:n], func(a, b entry) int { return compare(a.key, b.key) })
		for _, e := range entries[:n] {
			if err := cmp.Or(key(out, e.key.Addr().UnsafePointer(), rep), value(out, e.value.Addr().UnsafePointer(), rep)); err != nil {
				return err
			}
			rep = file.rep
		}
		return nil
	}
}

// keyOrder returns nil for a type that cannot be a map's key.
func keyOrder(t reflect.Type) func(a, b reflect.Value) int {
	switch zero := reflect.Zero(t); {
	case zero.CanInt():
		return func(a, b reflect.Value) int { return cmp.Compare(a.Int(), b.Int()) }
	case zero.CanUint():
		return func(a, b reflect.Value) int { return cmp.Compare(a.Uint(), b.Uint()) }
	case zero.CanFloat():
		return func(a, b reflect.Value) int { return cmp.Compare(a.Float(), b.Float()) }
	case t.Kind() == reflect.String:
		return func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) }
	case t.Kind() == reflect.Bool:
		return func(a, _ reflect.Value) int { // No two keys are equal.
			if a.Bool() {
				return 1
			}
			return -1
		}
	}
	return nil
}
