package parquetfile_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/siltdb/silt/parquetfile"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	type Address struct {
		Line1 string `parquet:"line1"`
	}
	type Order struct {
		ID     int64     `parquet:"id"`
		Placed time.Time `parquet:"placed"`
		Tags   []string  `parquet:"tags"`
		Ship   *Address  `parquet:"ship"`
	}
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "orders.parquet")

	noon := time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)
	check(parquetfile.Write(path, []Order{{1, noon, []string{"gift"}, &Address{"1 Quay St"}}}))
	check(parquetfile.Append(path, []Order{{ID: 2, Placed: noon.Add(time.Hour)}}))

	orders, err := parquetfile.Read[Order](path)
	check(err)
	for _, o := range orders {
		fmt.Println(o.ID, o.Placed.Format(time.Kitchen), o.Tags, o.Ship)
	}
	// Output:
	// 1 12:00PM [gift] &{1 Quay St}
	// 2 1:00PM [] <nil>
}

func ExampleNewWriter() {
	type Square struct{ N, Square int }
	var buf bytes.Buffer
	w, err := parquetfile.NewWriter[Square](&buf)
	check(err)
	for n := range 3 {
		check(w.Write(Square{n, n * n}))
	}
	check(w.Close())

	f, err := parquetfile.NewFile(bytes.NewReader(buf.Bytes()), int64(buf.Len()))
	check(err)
	r, err := parquetfile.NewReader[Square](f)
	check(err)
	for row, err := range r.All() {
		check(err)
		fmt.Println(row)
	}
	// Output:
	// {0 0}
	// {1 1}
	// {2 4}
}

func ExampleNewColumnWriter() {
	schema, err := parquetfile.NewSchema([]parquetfile.Field{
		{Name: "name", Type: parquetfile.String, Optional: true},
		{Name: "scores", Type: parquetfile.List, Fields: []parquetfile.Field{{Type: parquetfile.Int64}}},
	})
	check(err)
	var buf bytes.Buffer
	w, err := parquetfile.NewColumnWriter(&buf, schema)
	check(err)

	// Two rows: {"Ada", [1 2 3]} and {null, [4 5]}.
	g := w.RowGroup()
	check(parquetfile.WriteColumn(g, "name", []string{"Ada"}, parquetfile.Levels{Def: []int16{1, 0}}))
	check(parquetfile.WriteColumn(g, "scores", []int64{1, 2, 3, 4, 5}, parquetfile.Levels{Rep: []int16{0, 1, 1, 0, 1}}))
	check(g.Close())
	check(w.Close())

	f, err := parquetfile.NewFile(bytes.NewReader(buf.Bytes()), int64(buf.Len()))
	check(err)
	values, levels := make([]int64, 1024), parquetfile.Levels{Rep: make([]int16, 1024), Def: make([]int16, 1024)}
	for group := range f.RowGroups() {
		fmt.Println(f.RowGroupRows(group), "rows")
		r, err := parquetfile.NewColumnReader[int64](f, group, "scores")
		check(err)
		for {
			n, entries, err := r.Read(values, levels)
			if errors.Is(err, io.EOF) {
				break
			}
			check(err)
			fmt.Println(values[:n], levels.Rep[:entries])
		}
	}
	// Output:
	// 2 rows
	// [1 2 3 4 5] [0 1 1 0 1]
}

func ExampleSchemaOf() {
	type Row struct {
		Tags  []*string          `parquet:"tags"`
		Codes []int32            `parquet:"codes,array"`
		Sizes map[string]float64 `parquet:"sizes"`
	}
	schema, err := parquetfile.SchemaOf[Row]()
	check(err)
	for _, c := range schema.Columns() {
		fmt.Println(c.Path, c.Field.Type, c.MaxDef, c.MaxRep)
	}
	codes, _ := schema.Field("codes")
	fmt.Println("codes is an array:", codes.Array)
	// Output:
	// tags.list.element String 3 1
	// codes Int32 1 1
	// sizes.key_value.key String 2 1
	// sizes.key_value.value Float64 2 1
	// codes is an array: true
}

func ExampleSplice() {
	type Row struct{ N int }
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	a, b, both := filepath.Join(dir, "a.parquet"), filepath.Join(dir, "b.parquet"), filepath.Join(dir, "both.parquet")
	check(parquetfile.Write(a, []Row{{1}, {2}}))
	check(parquetfile.Write(b, []Row{{3}}))

	check(parquetfile.Splice(both, []string{a, b}))

	f, err := parquetfile.Open(both)
	check(err)
	defer f.Close()
	fmt.Println(f.Rows(), "rows in", f.RowGroups(), "row groups")
	// Output: 3 rows in 2 row groups
}
