package parquetfile

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
)

// A plan is the schema of a struct type, and where its values lie in memory.
type plan struct {
	schema *Schema
	root   *slot
}

// A slot is the Go side of a node, and has a child for each of the node's.
type slot struct {
	offset     uintptr      // in the struct that holds it
	typ        reflect.Type // past the pointer, if there is one
	pointer    bool
	zeroIsNull bool
	children   []*slot
}

// plans remembers a pure function of the type, so no caller can observe it.
var plans sync.Map

func planOf(t reflect.Type) (*plan, error) {
	if p, ok := plans.Load(t); ok {
		return p.(*plan), nil
	}
	root, field, err := planValue(t, tag{}, t.String(), nil)
	if err != nil {
		return nil, err
	}
	if field.Type != Struct {
		return nil, fmt.Errorf("%w: rows are %s; expected a struct", ErrSchema, t)
	}
	s, err := NewSchema(field.Fields)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t, err)
	}
	p := &plan{s, root}
	plans.Store(t, p)
	return p, nil
}

// SchemaOf returns the schema with which rows of type T are written.
func SchemaOf[T any]() (*Schema, error) {
	p, err := planOf(reflect.TypeFor[T]())
	if err != nil {
		return nil, err
	}
	return p.schema, nil
}

// planValue plans the value that messages call where. It lies inside the types
// of outer.
func planValue(t reflect.Type, tg tag, where string, outer []reflect.Type) (s *slot, f Field, err error) {
	s = &slot{typ: t, zeroIsNull: tg.optional}
	if t.Kind() == reflect.Pointer {
		s = &slot{typ: t.Elem(), pointer: true}
	}
	t = s.typ
	if slices.Contains(outer, t) {
		return nil, f, unsupported(where, t, errors.New("it contains itself"))
	}
	outer = append(outer, t)
	inner := tag{as: tg.as} // A type in the tag of a slice or map is for its values.
	switch kind := t.Kind(); {
	case kind == reflect.Slice && (!isBytes(t) || tg.list || tg.array):
		f.Type, s.children, f.Fields = List, make([]*slot, 1), make([]Field, 1)
		s.children[0], f.Fields[0], err = planValue(t.Elem(), inner, where+"[]", outer)
	case tg.list || tg.array:
		err = unsupported(where, t, errors.New("only a slice can be a list or an array"))
	case kind == reflect.Map && keyOrder(t.Key()) == nil:
		err = unsupported(where, t, errors.New("a map's keys must be strings, numbers or booleans"))
	case kind == reflect.Map:
		f.Type, s.children, f.Fields = Map, make([]*slot, 2), make([]Field, 2)
		if s.children[0], f.Fields[0], err = planValue(t.Key(), tag{}, where, outer); err == nil {
			s.children[1], f.Fields[1], err = planValue(t.Elem(), inner, where+"[]", outer)
		}
	case kind == reflect.Struct && !isTime(t) && tg.as.Type == 0:
		f.Type = Struct
		if err = planFields(s, &f, t, 0, where, outer); err == nil && len(f.Fields) == 0 {
			err = unsupported(where, t, errors.New("it has no exported fields"))
		}
	default:
		if f, err = leafField(t, tg.as); err != nil {
			err = unsupported(where, t, err)
		}
	}
	if err != nil {
		return nil, f, err
	}
	f.Optional = s.pointer || s.zeroIsNull || isNilable(t)
	if tg.array {
		if s.pointer || s.zeroIsNull || f.Fields[0].Optional {
			return nil, f, unsupported(where, t, errors.New("nothing in an array can be null; leave the tag out to get a list"))
		}
		f = f.Fields[0]
		f.Array = true
	}
	return s, f, nil
}

// planFields adds the fields of t, which lies at offset base in the struct s.
func planFields(s *slot, f *Field, t reflect.Type, base uintptr, where string, outer []reflect.Type) error {
	for sf := range t.Fields() {
		text, name := sf.Tag.Get("parquet"), where+"."+sf.Name
		embedded := sf.Anonymous && text == ""
		switch {
		case text == "-":
		case embedded && sf.Type.Kind() == reflect.Struct && !isTime(sf.Type):
			if err := planFields(s, f, sf.Type, base+sf.Offset, name, outer); err != nil {
				return err
			}
		case embedded && sf.Type.Kind() == reflect.Pointer:
			return unsupported(name, sf.Type, errors.New("embed the struct itself, or name the field in a tag"))
		case sf.IsExported() || sf.Anonymous && sf.Type.Kind() == reflect.Struct:
			tg, err := parseTag(text)
			if err != nil {
				return unsupported(name, sf.Type, err)
			}
			child, field, err := planValue(sf.Type, tg, name, outer)
			if err != nil {
				return err
			}
			if field.Name, _, _ = strings.Cut(text, ","); field.Name == "" {
				field.Name = sf.Name
			}
			child.offset = base + sf.Offset
			s.children, f.Fields = append(s.children, child), append(f.Fields, field)
		case text != "":
			return unsupported(name, sf.Type, errors.New("it has a tag but is not exported"))
		}
	}
	return nil
}

func unsupported(where string, t reflect.Type, why error) error {
	return fmt.Errorf("%w: %s is %s: %w", ErrSchema, where, t, why)
}

var leafTypes = map[reflect.Kind]Type{
	reflect.Bool: Bool, reflect.String: String, reflect.Float32: Float32, reflect.Float64: Float64,
	reflect.Int8: Int8, reflect.Int16: Int16, reflect.Int32: Int32, reflect.Int64: Int64, reflect.Int: Int64,
	reflect.Uint8: UInt8, reflect.Uint16: UInt16, reflect.Uint32: UInt32, reflect.Uint64: UInt64, reflect.Uint: UInt64,
}

// leafField returns the field for a single value. as is what its tag asks for.
func leafField(t reflect.Type, as Field) (Field, error) {
	f := Field{Type: leafTypes[t.Kind()]}
	switch {
	case isTime(t):
		f.Type = Timestamp
	case isBytes(t) && t.Kind() == reflect.Slice:
		f.Type = Bytes
	case isBytes(t) && t.Len() > 0:
		f = Field{Type: Bytes, Length: t.Len()}
	}
	var suits bool
	switch as.Type {
	case 0:
		if f.Type == 0 {
			return f, errors.New(`there is no such type in Parquet; tag it parquet:"-" to leave it out`)
		}
		return f, nil
	case Timestamp, Time:
		if f.Type.isInteger() && as.Unit == 0 {
			return f, errors.New("its tag must give the unit that it counts, such as (millisecond)")
		}
		suits = f.Type.isInteger() || f.Type == as.Type
	case Date:
		suits = f.Type.isInteger() || f.Type == Timestamp
	case Decimal:
		as.Length = f.Length
		suits = f.Type.isInteger() || f.Length > 0
	case UUID:
		suits = f.Length == types[UUID].length
	case String, JSON:
		suits = f.Type == String || f.Type == Bytes && f.Length == 0
	}
	if !suits {
		return f, fmt.Errorf("it cannot be stored as %s", as.Type)
	}
	return as, nil
}

func isTime(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.ConvertibleTo(reflect.TypeFor[time.Time]())
}

func isBytes(t reflect.Type) bool {
	return (t.Kind() == reflect.Slice || t.Kind() == reflect.Array) && t.Elem().Kind() == reflect.Uint8
}

func isNilable(t reflect.Type) bool { return t.Kind() == reflect.Slice || t.Kind() == reflect.Map }
