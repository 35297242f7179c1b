package schema

import (
	"cmp"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
)

// Empty is the schema of a table that has no columns yet.
var Empty = arrow.NewSchema(nil, nil)

// Check refuses two fields of one struct whose names match, at any depth, and
// more than MaxLists lists within each other.
func Check(fields []arrow.Field) error { return check(fields, "", 0) }

func check(fields []arrow.Field, column string, lists int) error {
	if lists > MaxLists {
		return fmt.Errorf("%w: column %q has more than %d lists or maps within each other; store it as JSON text", ErrUnknownType, column, MaxLists)
	}
	seen := make(map[string]string, len(fields))
	for _, f := range fields {
		if first, ok := seen[Fold(f.Name)]; ok {
			return fmt.Errorf("%w: %q and %q; names match without regard to case", ErrDuplicate, first, f.Name)
		}
		seen[Fold(f.Name)] = f.Name
		if t, ok := f.Type.(arrow.NestedType); ok {
			inner := lists
			if t.ID() != arrow.STRUCT {
				inner++
			}
			if err := check(t.Fields(), cmp.Or(column, f.Name), inner); err != nil {
				return err
			}
		}
	}
	return nil
}

// Union returns table with the fields that only more has added at the end, at
// any depth. The table's spellings and metadata stay. With nothing to add, it
// returns table itself.
//
// A field that has two types is an ErrTypeChanged. The union is returned even
// then, with the table's type for that field.
func Union(table, more *arrow.Schema) (*arrow.Schema, error) {
	var u uniter
	fields := u.fields(nil, table.Fields(), more.Fields())
	if !u.grew {
		return table, u.err
	}
	meta := table.Metadata()
	return arrow.NewSchema(fields, &meta), u.err
}

type uniter struct {
	grew bool
	err  error
}

func (u *uniter) fields(at Path, have, more []arrow.Field) []arrow.Field {
	index := make(map[string]int, len(have))
	for i, f := range have {
		index[Fold(f.Name)] = i
	}
	for _, f := range more {
		if i, ok := index[Fold(f.Name)]; ok {
			have[i].Type = u.types(at.Child(have[i].Name), have[i].Type, f.Type)
			continue
		}
		f.Nullable, u.grew = true, true
		have = append(have, f)
	}
	return have
}

func (u *uniter) types(at Path, have, more arrow.DataType) arrow.DataType {
	switch {
	case more.ID() == arrow.NULL:
		return have
	case have.ID() == arrow.NULL: // Only nulls so far: the first value decides.
		u.grew = true
		return more
	case have.ID() == more.ID():
		switch h := have.(type) {
		case *arrow.StructType:
			return arrow.StructOf(u.fields(at, h.Fields(), more.(*arrow.StructType).Fields())...)
		case *arrow.MapType:
			m, key, item := more.(*arrow.MapType), h.KeyField(), h.ItemField()
			key.Type = u.types(at.Child("key"), key.Type, m.KeyType())
			item.Type = u.types(at.Child("value"), item.Type, m.ItemType())
			return arrow.MapOfFields(key, item)
		case *arrow.ListType:
			elem := h.ElemField()
			elem.Type = u.types(at.Child("element"), elem.Type, more.(*arrow.ListType).Elem())
			return arrow.ListOfField(elem)
		}
	}
	if !arrow.TypeEqual(have, more) && u.err == nil {
		u.err = fmt.Errorf("%w: column %q is %s in the table, not %s; convert the values or use a new column",
			ErrTypeChanged, at.String(), TypeName(have), TypeName(more))
	}
	return have
}
