package golang

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/siltdb/silt/internal/schema"
)

// A tag is what a struct field's place and its `parquet` tag mean for its values.
type tag struct {
	inStruct   bool // where narrower integers, and int, are allowed
	zeroIsNull bool
	date       bool
}

func (t tag) inner() tag { return tag{inStruct: t.inStruct, date: t.date} }

func nestedAppender(path schema.Path, t arrow.DataType, goType reflect.Type, tg tag) (appender, error) {
	switch kind := goType.Kind(); {
	case t.ID() == arrow.LIST && kind == reflect.Slice:
		add, err := newAppender(path, t.(*arrow.ListType).Elem(), goType.Elem(), tg.inner())
		return func(b array.Builder, v reflect.Value) error {
			list := b.(*array.ListBuilder)
			list.Append(true)
			for i := range v.Len() {
				if err := add(list.ValueBuilder(), v.Index(i)); err != nil {
					return err
				}
			}
			return nil
		}, err
	case t.ID() == arrow.MAP && kind == reflect.Map:
		return mapAppender(path, t.(*arrow.MapType), goType, tg)
	case t.ID() == arrow.STRUCT && kind == reflect.Struct && !isTime(goType):
		members, err := matchMembers(path, goType, t.(*arrow.StructType).Fields())
		return func(b array.Builder, v reflect.Value) error {
			fields := b.(*array.StructBuilder)
			fields.Append(true)
			for i, m := range members {
				if err := m.append(fields.FieldBuilder(i), v.FieldByIndex(m.index)); err != nil {
					return fmt.Errorf("field %q: %w", m.name, err)
				}
			}
			return nil
		}, err
	}
	return nil, errMismatch
}

func mapAppender(path schema.Path, t *arrow.MapType, goType reflect.Type, tg tag) (appender, error) {
	addKey := flatAppender(t.KeyType(), goType.Key(), tag{inStruct: tg.inStruct})
	if addKey == nil {
		return nil, errMismatch
	}
	addValue, err := newAppender(path, t.ItemType(), goType.Elem(), tg.inner())
	return func(b array.Builder, v reflect.Value) error {
		entries := make([][2]reflect.Value, 0, v.Len())
		for key, value := range v.Seq2() {
			entries = append(entries, [2]reflect.Value{key, value})
		}
		// Equal maps should be equal in SQL, where the order of entries counts.
		slices.SortFunc(entries, func(a, b [2]reflect.Value) int { return compareKeys(a[0], b[0]) })
		m := b.(*array.MapBuilder)
		m.Append(true)
		for _, e := range entries {
			if err := cmp.Or(addKey(m.KeyBuilder(), e[0]), addValue(m.ItemBuilder(), e[1])); err != nil {
				return err
			}
		}
		return nil
	}, err
}

func compareKeys(a, b reflect.Value) int {
	switch {
	case a.Kind() == reflect.String:
		return cmp.Compare(a.String(), b.String())
	case a.CanInt():
		return cmp.Compare(a.Int(), b.Int())
	case a.CanUint():
		return cmp.Compare(a.Uint(), b.Uint())
	case a.CanFloat():
		return cmp.Compare(a.Float(), b.Float())
	case a.Kind() == reflect.Bool:
		return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b))
	}
	return timeOf(a).Compare(timeOf(b))
}

// A member is a field of a Go struct, under the name that package parquetfile gives it.
type member struct {
	name   string
	index  []int
	goType reflect.Type
	tag    tag
	append appender
}

func membersOf(goType reflect.Type) []member {
	var members []member
	for f := range goType.Fields() {
		text := f.Tag.Get("parquet")
		options := strings.Split(text, ",")
		switch {
		case f.Anonymous && text == "" && f.Type.Kind() == reflect.Struct && !isTime(f.Type):
			for _, m := range membersOf(f.Type) {
				m.index = slices.Concat(f.Index, m.index)
				members = append(members, m)
			}
		case f.IsExported() && text != "-":
			has := func(option string) bool { return slices.Contains(options[1:], option) }
			tg := tag{inStruct: true, zeroIsNull: has("optional") || has("omitempty"), date: has("date")}
			members = append(members, member{name: cmp.Or(options[0], f.Name), index: f.Index, goType: f.Type, tag: tg})
		}
	}
	return members
}

// matchMembers returns a struct's members in the order of fields. Each side must
// have all of the other's, so that nothing is dropped for a typing mistake.
func matchMembers(path schema.Path, goType reflect.Type, fields []arrow.Field) ([]member, error) {
	if goType.Kind() != reflect.Struct {
		return nil, fmt.Errorf("%w: rows are %s; expected a struct", ErrGoType, goType)
	}
	matched := make([]member, len(fields))
	for _, m := range membersOf(goType) {
		i := schema.Index(fields, m.name)
		if i < 0 {
			return nil, fmt.Errorf("%w %q, a field of %s; expected one of %s", schema.ErrUnknownColumn, path.Child(m.name).String(), goType, schema.Names(fields))
		}
		at, t := path.Child(fields[i].Name), fields[i].Type
		if matched[i].append != nil {
			return nil, fmt.Errorf("%w: %s has two fields for %q", schema.ErrDuplicate, goType, at.String())
		}
		var err error
		if m.append, err = newAppender(at, t, m.goType, m.tag); errors.Is(err, errMismatch) {
			err = fmt.Errorf("%w: column %q is %s, and its field in %s is %s; expected %s", ErrGoType, at.String(), schema.TypeName(t), goType, m.goType, goTypes(t, ""))
		}
		if err != nil {
			return nil, err
		}
		matched[i] = m
	}
	if i := slices.IndexFunc(matched, func(m member) bool { return m.append == nil }); i >= 0 {
		return nil, fmt.Errorf("%w: %s has no field for column %q", ErrGoType, goType, path.Child(fields[i].Name).String())
	}
	return matched, nil
}

// SchemaOf returns the columns that a struct type's fields stand for.
func SchemaOf(goType reflect.Type) (*arrow.Schema, error) {
	if goType.Kind() != reflect.Struct || isTime(goType) {
		return nil, fmt.Errorf("%w: rows are %s; expected a struct", ErrGoType, goType)
	}
	t, err := typeOf(goType.String(), goType, tag{}, 0)
	if err != nil {
		return nil, err
	}
	fields := t.(*arrow.StructType).Fields()
	return arrow.NewSchema(fields, nil), schema.Check(fields)
}

func typeOf(where string, goType reflect.Type, tg tag, depth int) (arrow.DataType, error) {
	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	// The first that takes the Go type is the narrowest.
	for _, name := range []string{"Bool", "Int32", "Int64", "UInt64", "Float32", "Bytes", "String", "Float64", "Timestamp"} {
		if name == "Timestamp" && tg.date {
			name = "Date"
		}
		if t, _ := schema.ParseType(name); flatAppender(t, goType, tg) != nil {
			return t, nil
		}
	}
	switch kind := goType.Kind(); {
	case depth > schema.MaxDepth:
		return nil, fmt.Errorf("%w: %.80s… contains itself, or is nested more than %d deep", ErrGoType, where, schema.MaxDepth)
	case kind == reflect.Slice:
		elem, err := typeOf(where, goType.Elem(), tg, depth+1)
		if err != nil {
			return nil, err
		}
		return schema.ListOf(elem), nil
	case kind == reflect.Map:
		key, keyErr := typeOf(where, goType.Key(), tag{inStruct: true}, depth+1)
		value, err := typeOf(where, goType.Elem(), tg, depth+1)
		if err := cmp.Or(keyErr, err); err != nil {
			return nil, err
		}
		return arrow.MapOf(key, value), nil
	case kind == reflect.Struct && len(membersOf(goType)) > 0:
		var fields []arrow.Field
		for _, m := range membersOf(goType) {
			t, err := typeOf(where+"."+m.name, m.goType, m.tag, depth+1)
			if err != nil {
				return nil, err
			}
			fields = append(fields, schema.Field(m.name, t))
		}
		return arrow.StructOf(fields...), nil
	}
	return nil, fmt.Errorf("%w: %s is %s, which no column type holds", ErrGoType, where, goType)
}
