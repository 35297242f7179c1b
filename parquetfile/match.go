package parquetfile

import (
	"fmt"
	"slices"
	"strings"
)

// A purpose says how closely one schema has to match another.
type purpose int

const (
	reading          purpose = iota // any of the file's columns, into types that hold them
	appendingRows                   // as appendingColumns, and nil may stand for empty
	appendingColumns                // the same columns, with levels and units that translate
)

// A link pairs a field of the caller's with the file's.
type link struct {
	ours     *node
	file     *node   // nil if the file lacks it
	children []*link // one for each of ours
}

func match(ours, file *node, why purpose) (*link, error) {
	if file.Type == Null && file.optional && ours.optional && (why == reading || why == appendingRows) {
		return &link{ours: ours, file: file}, nil
	}
	if !compatible(ours.form, file.form, why) {
		return nil, fmt.Errorf("%w: column %q is %s in the file, not %s", ErrSchema, file.path(), file.form, ours.form)
	}
	nilIsEmpty := why == appendingRows && (ours.Type == List || ours.Type == Map || ours.Type == Bytes)
	if ours.optional && !file.optional && why != reading && !nilIsEmpty {
		return nil, fmt.Errorf("%w: column %q is required in the file, not optional", ErrSchema, file.path())
	}
	l := &link{ours: ours, file: file}
	others := file.children
	if ours.Type == Struct {
		var err error
		if others, err = matchNames(ours, file, why); err != nil {
			return nil, err
		}
	}
	for i, c := range ours.children {
		child := &link{ours: c}
		if others[i] != nil {
			var err error
			if child, err = match(c, others[i], why); err != nil {
				return nil, err
			}
		}
		l.children = append(l.children, child)
	}
	return l, nil
}

// matchNames returns the file's field for each of a struct's. Case matters only
// where it tells two fields apart.
func matchNames(ours, file *node, why purpose) ([]*node, error) {
	found := make([]*node, len(ours.children))
	rest := slices.Clone(file.children)
	take := func(same func(a, b string) bool) {
		for i, c := range ours.children {
			if found[i] != nil {
				continue
			}
			if j := slices.IndexFunc(rest, func(n *node) bool { return same(n.name(), c.name()) }); j >= 0 {
				found[i] = rest[j]
				rest = slices.Delete(rest, j, j+1)
			}
		}
	}
	take(func(a, b string) bool { return a == b })
	take(strings.EqualFold)
	// A struct that shares no name with the file is a mistake, not a row of nulls.
	unrelated := len(rest) == len(file.children) && len(ours.stored.Path) == 0
	for i, c := range ours.children {
		if found[i] == nil && (why != reading || unrelated || !c.optional) {
			return nil, fmt.Errorf("%w: the file has no column %q; beside it are %q", ErrSchema, c.path(), names(file.children))
		}
	}
	if len(rest) > 0 && why != reading {
		return nil, fmt.Errorf("%w: the file also has column %q", ErrSchema, rest[0].path())
	}
	return found, nil
}

func names(nodes []*node) []string {
	var names []string
	for _, n := range nodes[:min(len(nodes), 30)] {
		names = append(names, n.name())
	}
	return names
}

// compatible reports whether two forms mean the same kind of value. Whether a
// Go type can hold the file's is for codecOf to say.
func compatible(ours, file form, why purpose) bool {
	switch {
	case ours == file:
		return true
	case ours.Type == Timestamp:
		return file.Type == Timestamp || file.Type == Int96 || file.Type == Date && why == reading
	case ours.Type == Time:
		return file.Type == Time
	case ours.Type == Decimal:
		return file.Type == Decimal && ours.scale == file.scale && (ours.precision == file.precision || why == reading)
	case why == reading:
		return ours.isInteger() && file.isInteger() ||
			ours.Type == Float64 && file.Type == Float32 ||
			ours.isBinary() && file.isBinary() && file.Type != Decimal && file.Type != Int96
	case ours.isText():
		return file.isText()
	case ours.Type == Bytes:
		return ours.length == file.length && (file.Type == Bytes || file.Type == UUID || file.Type == Float16)
	}
	return false
}
