package footer

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/parquet-go/parquet-go/format"

	"github.com/siltdb/silt/internal/schema"
)

// Arrow's writers keep their own schema in the footer. It holds what Parquet
// cannot (time zones, durations, categories), and a copy of the other entries,
// which is the one that pyarrow reads.
const arrowKey = "ARROW:schema"

func decodeHint(text string) (*arrow.Schema, error) {
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, err
	}
	r, err := ipc.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return r.Schema(), nil
}

func encodeHint(fields []arrow.Field, entries []KeyValue) (string, error) {
	var keys, values []string
	for _, kv := range entries {
		keys, values = append(keys, kv.Key), append(values, kv.Value.V)
	}
	meta := arrow.NewMetadata(keys, values)
	payload := ipc.GetSchemaPayload(arrow.NewSchema(fields, &meta), memory.DefaultAllocator)
	var buf bytes.Buffer
	_, err := payload.WritePayload(&buf)
	return base64.StdEncoding.EncodeToString(buf.Bytes()), err
}

// uniteHints returns the fields of both, as Arrow's readers see them.
func uniteHints(a, b *arrow.Schema) (*arrow.Schema, error) {
	united, err := schema.Union(a, b)
	if err == nil {
		return united, nil
	}
	for _, fa := range a.Fields() {
		if fb, ok := b.FieldsByName(fa.Name); ok {
			if _, err := schema.Union(arrow.NewSchema([]arrow.Field{fa}, nil), arrow.NewSchema(fb, nil)); err != nil {
				return nil, fmt.Errorf("%w: Arrow reads column %q as %s in some files and %s in others", ErrIncompatible, fa.Name, fa.Type, fb[0].Type)
			}
		}
	}
	return nil, fmt.Errorf("%w: %w", ErrIncompatible, err)
}

// withNullability returns fields with the nullability that the tree gives them.
func withNullability(fields []arrow.Field, group *Node) []arrow.Field {
	fields = slices.Clone(fields)
	for i := range min(len(fields), len(group.Fields)) {
		n := group.Fields[i]
		fields[i].Nullable = n.Repetition.V == format.Optional
		if t, ok := fields[i].Type.(*arrow.StructType); ok {
			fields[i].Type = arrow.StructOf(withNullability(t.Fields(), n)...)
		}
	}
	return fields
}

// Categorical returns the leaves that Arrow's readers load as dictionaries. They
// refuse such a column unless its pages are encoded as one.
func (m *Metadata) Categorical() (leaves []int) {
	text, ok := m.Value(arrowKey)
	if !ok {
		return nil
	}
	hint, err := decodeHint(text)
	if err != nil {
		return nil
	}
	next := 0
	var walk func(arrow.DataType)
	walk = func(t arrow.DataType) {
		switch t := t.(type) {
		case arrow.ExtensionType:
			walk(t.StorageType())
		case arrow.NestedType:
			for _, f := range t.Fields() {
				walk(f.Type)
			}
		default:
			if next++; t.ID() == arrow.DICTIONARY {
				leaves = append(leaves, next-1)
			}
		}
	}
	for _, f := range hint.Fields() {
		walk(f.Type)
	}
	return leaves
}
