package silt_test

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/siltdb/silt"
	"github.com/siltdb/silt/parquetfile"
)

var exampleColumns = []string{"timestamp", "str", "value"}

func exampleTable(t testing.TB) *silt.Table {
	return &silt.Table{
		Name:    "example",
		Path:    filepath.Join(t.TempDir(), "example"),
		Fields:  [][2]string{{"timestamp", "UInt64"}, {"str", "String"}, {"value", "Float64"}},
		OrderBy: []string{"timestamp"},
	}
}

func exampleData() []any {
	return []any{[]uint64{1628596000, 1628596001, 1628596002}, []string{"a", "b", "c"}, []float64{1.1, 2.2, 3.3}}
}

type exampleRow struct {
	Timestamp uint64  `parquet:"timestamp"`
	Str       string  `parquet:"str"`
	Value     float64 `parquet:"value"`
}

// onlyFile reads the one file that a table must have, in the file's own order.
func onlyFile[T any](t *testing.T, table *silt.Table) []T {
	t.Helper()
	files := parquetFiles(t, table.Path)
	if len(files) != 1 || filepath.Dir(files[0]) != filepath.Join(table.Path, "data") {
		t.Fatalf("files %q; want one, in data", files)
	}
	rows, err := parquetfile.Read[T](files[0])
	must(t, err)
	return rows
}

func deepEqual(t testing.TB, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestStoreExample(t *testing.T) {
	table := exampleTable(t)
	var mt silt.IMergeTree = newTree(t, silt.Options{})
	must(t, mt.Store(table, exampleColumns, exampleData()))
	deepEqual(t, onlyFile[exampleRow](t, table), []exampleRow{{1628596000, "a", 1.1}, {1628596001, "b", 2.2}, {1628596002, "c", 3.3}})
}

func TestStoreRefuses(t *testing.T) {
	type call struct {
		*silt.Table
		columns []string
		data    []any
	}
	mt := newTree(t, silt.Options{})
	for name, c := range map[string]struct {
		spoil func(*call)
		want  error
		says  string
	}{
		"wrong type":       {func(c *call) { c.data[0] = []int64{1, 2, 3} }, silt.ErrGoType, `"timestamp" []int64 []uint64`},
		"no slice":         {func(c *call) { c.data[1] = "abc" }, silt.ErrGoType, `"str" []string`},
		"nil entry":        {func(c *call) { c.data[2] = nil }, silt.ErrGoType, `"value" []float64`},
		"unequal sizes":    {func(c *call) { c.data[1] = []string{"a", "b"} }, silt.ErrRowCount, `"str" 2 3`},
		"fewer entries":    {func(c *call) { c.data = c.data[:2] }, silt.ErrColumnCount, `"value"`},
		"more entries":     {func(c *call) { c.data = append(c.data, c.data[0]) }, silt.ErrColumnCount, `4 3`},
		"fewer columns":    {func(c *call) { c.columns, c.data = c.columns[:2], c.data[:2] }, silt.ErrColumnCount, `"value"`},
		"more columns":     {func(c *call) { c.Fields = c.Fields[:2] }, silt.ErrColumnCount, `"value" 3 2`},
		"unknown column":   {func(c *call) { c.columns[1] = "text" }, silt.ErrUnknownColumn, `"text" str`},
		"column twice":     {func(c *call) { c.columns[2] = "STR" }, silt.ErrDuplicateColumn, `"str"`},
		"field twice":      {func(c *call) { c.Fields[2][0] = "Str" }, silt.ErrDuplicateColumn, `"str" "Str"`},
		"no fields":        {func(c *call) { c.Fields = nil }, silt.ErrColumnCount, `Fields`},
		"unknown type":     {func(c *call) { c.Fields[2][1] = "Double" }, silt.ErrUnknownType, `"value" Double Float64`},
		"unknown order":    {func(c *call) { c.OrderBy = []string{"time"} }, silt.ErrUnknownColumn, `"time" timestamp`},
		"SQL as an order":  {func(c *call) { c.OrderBy = []string{"1; DROP TABLE t"} }, silt.ErrUnknownColumn, `DROP`},
		"invalid UTF-8":    {func(c *call) { c.data[1] = []string{"a", "\xff", "c"} }, silt.ErrValue, `"str" UTF-8`},
		"split character":  {func(c *call) { c.data[1] = []string{"\xc3", "\xa9", "c"} }, silt.ErrValue, `"str" UTF-8`},
		"no number":        {func(c *call) { c.data[2] = []string{"1", "two", "3"} }, silt.ErrValue, `"value" "two"`},
		"unknown Bloom":    {func(c *call) { c.Bloom = []string{"id"} }, silt.ErrUnknownColumn, `"id"`},
		"table of no path": {func(c *call) { c.Path = "" }, silt.ErrOption, `Path`},
	} {
		t.Run(name, func(t *testing.T) {
			args := call{exampleTable(t), append([]string{}, exampleColumns...), exampleData()}
			dir := args.Path
			c.spoil(&args)
			err := mt.Store(args.Table, args.columns, args.data)
			if !errors.Is(err, c.want) {
				t.Fatalf("got %v, want %v", err, c.want)
			}
			for word := range strings.FieldsSeq(c.says) {
				if !strings.Contains(err.Error(), word) {
					t.Errorf("%q does not say %s", err, word)
				}
			}
			if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
				t.Errorf("the refused call made %s", dir)
			}
		})
	}
}

func TestStoreKeepsAColumnsType(t *testing.T) {
	for _, delta := range []bool{false, true} {
		table := exampleTable(t)
		must(t, newTree(t, silt.Options{Delta: delta}).Store(table, exampleColumns, exampleData()))
		// Another MergeTree knows the type from the files alone.
		mt, data := newTree(t, silt.Options{}), exampleData()
		table.Fields[2], data[2] = [2]string{"VALUE", "String"}, []string{"x", "y", "z"}
		err := mt.Store(table, exampleColumns, data)
		if !errors.Is(err, silt.ErrTypeChanged) || !strings.Contains(err.Error(), "Float64") {
			t.Errorf("got %v", err)
		}
		equal(t, len(parquetFiles(t, table.Path)), 1)
	}
}

func TestStoreSortsACopy(t *testing.T) {
	table := exampleTable(t)
	table.OrderBy = []string{"str DESC", "timestamp"}
	data := func() []any {
		return []any{[][]byte{[]byte("1e3"), []byte("2"), []byte("-0.5")}, []uint64{9, 7, 8}, [][]byte{[]byte("b"), []byte("a"), []byte("b")}}
	}
	given := data()
	must(t, newTree(t, silt.Options{}).Store(table, []string{"value", "timestamp", "str"}, given))
	deepEqual(t, given, data())
	deepEqual(t, onlyFile[exampleRow](t, table), []exampleRow{{8, "b", -0.5}, {9, "b", 1000}, {7, "a", 2}})
}

func TestStoreOfNoRows(t *testing.T) {
	mt, table := newTree(t, silt.Options{}), exampleTable(t)
	must(t, mt.Merge(table))
	must(t, mt.Store(table, exampleColumns, []any{[]uint64{}, []string(nil), []float64{}}))
	must(t, mt.Merge(table))
	equal(t, len(parquetFiles(t, table.Path)), 0)
	equal(t, csvOf(t, mt, "SELECT count(*)"+from(table)), "0")
}

// eachWay runs a test on both formats, merging by the cheapest way and by the general one.
func eachWay(t *testing.T, test func(*testing.T, *silt.MergeTree)) {
	for name, opts := range map[string]silt.Options{
		"folder": {}, "folder by DuckDB": {ForceSort: true}, "delta": {Delta: true}, "delta by DuckDB": {Delta: true, ForceSort: true},
	} {
		t.Run(name, func(t *testing.T) { test(t, newTree(t, opts)) })
	}
}

func TestFlatTypesAndNulls(t *testing.T) {
	eachWay(t, func(t *testing.T, mt *silt.MergeTree) {
		table := &silt.Table{Path: t.TempDir(), OrderBy: []string{"i64"}, Fields: [][2]string{
			{"i64", "Int64"}, {"b", "Bool"}, {"i32", "Int32"}, {"u64", "UInt64"}, {"f32", "Float32"}, {"f64", "Float64"},
			{"dec", "Decimal(20,2)"}, {"s", "String"}, {"raw", "Bytes"}, {"day", "Date"}, {"at", "Timestamp"},
		}}
		var columns []string
		for _, f := range table.Fields {
			columns = append(columns, f[0])
		}
		at := time.Date(1969, 12, 31, 23, 30, 0, 123456789, time.FixedZone("", -3600))
		must(t, mt.Store(table, columns, []any{
			[]*int64{nil, new(int64(math.MaxInt64))}, []*bool{nil, new(false)}, []*int32{nil, new(int32(0))}, []*uint64{nil, new(uint64(0))},
			[]*float32{nil, new(float32(0))}, []*float64{nil, new(0.0)}, []*string{nil, new("0")}, []*string{nil, new("")},
			[][]byte{nil, {}}, []*time.Time{nil, {}}, []*time.Time{nil, new(time.Unix(0, 0))},
		}))
		must(t, mt.Store(table, columns, []any{
			[]int64{math.MinInt64}, []bool{true}, []int32{math.MinInt32}, []uint64{math.MaxUint64}, []float32{1.5}, []float64{math.Inf(-1)},
			[]string{"-123456789012345678.90"}, []string{"é'"}, [][]byte{{0, 0xff}}, []time.Time{at}, []time.Time{at},
		}))
		for range 2 {
			equal(t, csvOf(t, mt, "SELECT coalesce(COLUMNS(*)::VARCHAR, 'null')"+from(table)+"t ORDER BY t.i64"),
				`-9223372036854775808,true,-2147483648,18446744073709551615,1.5,-inf,-123456789012345678.90,é',\x00\xFF,1969-12-31,1970-01-01 00:30:00.123456+00|`+
					`9223372036854775807,false,0,0,0.0,0.0,0.00,"","",0001-01-01,1970-01-01 00:00:00+00|`+
					`null,null,null,null,null,null,null,null,null,null,null`)
			must(t, mt.Merge(table))
		}
	})
}

func TestUInt64IsUnsigned(t *testing.T) {
	eachWay(t, func(t *testing.T, mt *silt.MergeTree) {
		table := &silt.Table{Path: t.TempDir(), Fields: [][2]string{{"n", "UInt64"}}, OrderBy: []string{"n"}}
		must(t, mt.Store(table, []string{"n"}, []any{[]uint64{math.MaxUint64, 0}}))
		must(t, mt.Store(table, []string{"n"}, []any{[]uint64{1 << 63}}))
		must(t, mt.Merge(table))
		equal(t, csvOf(t, mt, from(table)), "0|9223372036854775808|18446744073709551615")
		equal(t, csvOf(t, mt, "SELECT count(*)"+from(table)+"WHERE n > 1"), "2")
	})
}

func TestStoreByPartition(t *testing.T) {
	mt, table := newTree(t, silt.Options{}), exampleTable(t)
	table.PartitionBy = []string{"str"}
	for range 2 {
		must(t, mt.Store(table, exampleColumns, []any{[]uint64{1, 2, 3, 4}, []string{"a b", "x/y", "..", "007"}, []float64{1, 2, 3, 4}}))
	}
	must(t, mt.Merge(table))
	equal(t, len(parquetFiles(t, filepath.Join(table.Path, "data"))), 4)
	equal(t, csvOf(t, mt, "SELECT str, sum(timestamp)"+from(table)+"GROUP BY ALL ORDER BY 2"), "a b,2|x/y,4|..,6|007,8")
}

func TestCallsEndWithTheirContext(t *testing.T) {
	mt, table := newTree(t, silt.Options{}), exampleTable(t)
	for range 2 {
		must(t, mt.Store(table, exampleColumns, exampleData()))
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	equal(t, errors.Is(mt.StoreContext(ctx, table, exampleColumns, exampleData()), context.Canceled), true)
	equal(t, errors.Is(mt.MergeContext(ctx, table), context.Canceled), true)
	equal(t, len(parquetFiles(t, table.Path)), 2)

	must(t, mt.Close())
	equal(t, errors.Is(mt.Store(table, exampleColumns, exampleData()), silt.ErrClosed), true)
}

func TestBadOptions(t *testing.T) {
	for _, opts := range []silt.Options{{TargetFileSize: -1}, {MemoryLimit: 1024}, {MergeEvery: -1}} {
		if _, err := silt.NewMergeTree(opts); !errors.Is(err, silt.ErrOption) {
			t.Errorf("%+v: got %v", opts, err)
		}
	}
}

func TestStoreGoesOnAtAConvertedPath(t *testing.T) {
	mt, table := newTree(t, silt.Options{}), exampleTable(t)
	store := func(n uint64) {
		must(t, mt.Store(table, exampleColumns, []any{[]uint64{n}, []string{"s"}, []float64{1}}))
	}
	store(math.MaxUint64)
	db := openDB(t, t.TempDir(), silt.Options{})
	report, err := db.Convert(t.Context(), table.Path)
	must(t, err)
	equal(t, report, silt.ConvertReport{Rewritten: 1, Rows: 1})
	store(1 << 63)
	store(5)
	must(t, mt.Merge(table))
	files, err := db.Files(t.Context(), table.Path)
	must(t, err)
	equal(t, len(files), 1)
	rows, err := silt.ReadStructs[exampleRow](t.Context(), mt, table)
	must(t, err)
	deepEqual(t, rows, []exampleRow{{5, "s", 1}, {1 << 63, "s", 1}, {math.MaxUint64, "s", 1}})
}
