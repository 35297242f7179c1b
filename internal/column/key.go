package column

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go/format"

	"github.com/siltdb/silt/internal/footer"
	"github.com/siltdb/silt/internal/sortkey"
)

// A Key is a sort order over a schema's leaves, none of which repeats.
type Key struct {
	Sorting []format.SortingColumn
	kinds   []sortkey.Kind
}

// NewKey works out how each of the sorting columns compares.
func NewKey(tree *footer.Tree, sorting []format.SortingColumn) (*Key, error) {
	typed, err := tree.Typed()
	if err != nil {
		return nil, err
	}
	key := &Key{Sorting: sorting}
	for _, c := range sorting {
		key.kinds = append(key.kinds, kindOf(tree.Leaves[c.ColumnIdx].Type.V, typed.Leaves[c.ColumnIdx].ID()))
	}
	return key, nil
}

func kindOf(physical format.Type, logical arrow.Type) sortkey.Kind {
	switch {
	case physical == format.Int96:
		return sortkey.Int96
	case arrow.IsFloating(logical):
		return sortkey.Float
	case physical == format.Boolean || arrow.IsUnsignedInteger(logical):
		return sortkey.Unsigned
	case physical == format.Int32 || physical == format.Int64:
		return sortkey.Signed
	case arrow.IsDecimal(logical):
		return sortkey.Decimal
	}
	return sortkey.Bytes
}

// Pick returns the key's vectors from those of all leaves.
func (k *Key) Pick(all []*Vector) []*Vector {
	picked := make([]*Vector, len(k.Sorting))
	for i, c := range k.Sorting {
		picked[i] = all[c.ColumnIdx]
	}
	return picked
}

// Encode puts the keys of the rows in keys. It takes a vector for each of the
// key's columns.
func (k *Key) Encode(keys *sortkey.Keys, vectors []*Vector) {
	columns := make([]sortkey.Column, len(vectors))
	for i, v := range vectors {
		columns[i] = sortkey.Column{
			Kind: k.kinds[i], Descending: k.Sorting[i].Descending,
			Width: v.width, Data: v.Data, Offsets: v.Offsets, Positions: v.Positions(),
		}
	}
	keys.Encode(columns, vectors[0].Rows())
}

// Prefix returns what the keys of all rows start with whose first column has a
// value, given in plain encoding. It returns nil for a value of the wrong size.
func (k *Key) Prefix(leaf *footer.Node, value []byte) []byte {
	c := sortkey.Column{Kind: k.kinds[0], Descending: k.Sorting[0].Descending, Width: Width(leaf), Data: value, Offsets: []int32{0, int32(len(value))}}
	if c.Width != 0 && c.Width != len(value) {
		return nil
	}
	var keys sortkey.Keys
	keys.Encode([]sortkey.Column{c}, 1)
	return keys.At(0)
}

// LeadsWithFloat reports whether the first column can hold NaN, which
// statistics leave out.
func (k *Key) LeadsWithFloat() bool { return k.kinds[0] == sortkey.Float }
