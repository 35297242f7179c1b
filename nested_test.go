package silt_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/siltdb/silt"
)

type address struct {
	Line1 string  `parquet:"line1"`
	Zip   *string `parquet:"zip"`
}

type item struct {
	Name  string   `parquet:"name"`
	Sizes []*int64 `parquet:"sizes"`
}

type order struct {
	ID     int64             `parquet:"id"`
	At     time.Time         `parquet:"at"`
	To     *address          `parquet:"to"`
	Items  []*item           `parquet:"items"`
	Labels map[string]*int32 `parquet:"labels"`
}

func TestNullEmptyAndMissingStayApart(t *testing.T) {
	at := time.Date(2026, 1, 31, 12, 0, 0, 1000, time.UTC)
	orders := []order{
		{ID: 1, At: at, To: &address{Line1: "a"}, Items: []*item{}, Labels: map[string]*int32{}},
		{ID: 2, At: at, To: &address{"b", new("")}, Items: []*item{nil, {}, {"x", []*int64{}}}, Labels: map[string]*int32{"k": nil}},
		{ID: 3, At: at, To: &address{"c", new("00501")}, Items: []*item{{"y", []*int64{nil, new(int64(7))}}}, Labels: map[string]*int32{"a.b/c": new(int32(1))}},
		{ID: 4, At: at},
	}
	for name, files := range map[string][][]order{
		"disjoint":    {{orders[1], orders[0]}, orders[2:]},
		"overlapping": {{orders[3], orders[1]}, {orders[2], orders[0]}},
	} {
		t.Run(name, func(t *testing.T) {
			eachWay(t, func(t *testing.T, mt *silt.MergeTree) {
				table := &silt.Table{Path: t.TempDir(), OrderBy: []string{"to.line1"}}
				for _, rows := range files {
					must(t, silt.StoreStructs(t.Context(), mt, table, rows))
				}
				for range 2 {
					got, err := silt.ReadStructs[order](t.Context(), mt, table)
					must(t, err)
					deepEqual(t, got, orders)
					must(t, mt.Merge(table))
				}
				// With no ORDER BY, rows come as the merged file has them.
				deepEqual(t, export(t, mt, silt.FormatNDJSON, "SELECT * EXCLUDE (\"at\")"+from(table)), []string{
					`{"id":1,"to":{"line1":"a","zip":null},"items":[],"labels":{}}`,
					`{"id":2,"to":{"line1":"b","zip":""},"items":[null,{"name":"","sizes":null},{"name":"x","sizes":[]}],"labels":{"k":null}}`,
					`{"id":3,"to":{"line1":"c","zip":"00501"},"items":[{"name":"y","sizes":[null,7]}],"labels":{"a.b/c":1}}`,
					`{"id":4,"to":null,"items":null,"labels":null}`,
				})
			})
		})
	}
}

func TestNestedColumns(t *testing.T) {
	eachWay(t, func(t *testing.T, mt *silt.MergeTree) {
		table := &silt.Table{Path: t.TempDir(), OrderBy: []string{"address.line1 DESC"}, Fields: [][2]string{
			{"address", "Struct(line1 String, zip String)"}, {"grid", "List(List(Int32))"}, {"counts", "Map(String, UInt64)"},
		}}
		must(t, mt.Store(table, []string{"address", "grid", "counts"}, []any{
			[]address{{"a", new("1")}, {Line1: "c"}}, [][][]int32{{{1, 2}, {}, nil}, nil}, []map[string]uint64{{"y": 1 << 63, "x": 1}, {}},
		}))
		// The struct comes leaf by leaf, and has gained a field.
		table.Fields[0][1] = "Struct(line1 String, floor Int32, zip String)"
		must(t, mt.Store(table, []string{"address.zip", "grid", "address.floor", "counts", "address.line1"}, []any{
			[]string{"2"}, [][][]int32{{}}, []int32{3}, []map[string]uint64{nil}, []string{"b"},
		}))
		must(t, mt.Merge(table))
		deepEqual(t, export(t, mt, silt.FormatNDJSON, "SELECT address.line1, address.floor, address.zip, grid, counts::VARCHAR AS counts"+from(table)), []string{
			`{"line1":"c","floor":null,"zip":null,"grid":null,"counts":"{}"}`,
			`{"line1":"b","floor":3,"zip":"2","grid":[],"counts":null}`,
			`{"line1":"a","floor":null,"zip":"1","grid":[[1,2],[],null],"counts":"{x=1, y=9223372036854775808}"}`,
		})
	})
}

func TestStructsThatDoNotFit(t *testing.T) {
	mt, ctx := newTree(t, silt.Options{}), t.Context()
	type loop struct{ Next *loop }
	table := func(order string, fields ...[2]string) *silt.Table {
		return &silt.Table{Path: t.TempDir(), Fields: fields, OrderBy: strings.Fields(order)}
	}
	for _, c := range []struct {
		err, want error
		says      string
	}{
		{silt.StoreStructs(ctx, mt, table(""), []struct{ Done chan int }{{}}), silt.ErrGoType, "Done"},
		{silt.StoreStructs(ctx, mt, table(""), []loop{{}}), silt.ErrGoType, "contains itself"},
		{silt.StoreStructs(ctx, mt, table(""), []int{1}), silt.ErrGoType, "expected a struct"},
		{silt.StoreStructs(ctx, mt, table("", [2]string{"line1", "String"}), []address{{}}), silt.ErrUnknownColumn, `"zip"`},
		{silt.StoreStructs(ctx, mt, table("items"), []order{{}}), silt.ErrOrder, `"items"`},
	} {
		if !errors.Is(c.err, c.want) || !strings.Contains(c.err.Error(), c.says) {
			t.Errorf("got %v; want %v, with %s", c.err, c.want, c.says)
		}
	}
}
