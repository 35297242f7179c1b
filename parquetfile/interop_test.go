package parquetfile

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/siltdb/silt/internal/testenv"
)

const script = "testdata/interop.py"

// order is a row of the files that the script makes with each tool.
type order struct {
	ID    int64     `parquet:"id"`
	Name  *string   `parquet:"name"`
	At    time.Time `parquet:"at"`
	Tags  []string  `parquet:"tags"`
	Ship  *address  `parquet:"ship"`
	Price int64     `parquet:"price,decimal(2:10)"`
	Day   time.Time `parquet:"day,date"`
	Small uint8     `parquet:"small"`
}

func orders() []order {
	return []order{
		{ID: 1, Name: new("a"), At: noon, Tags: []string{"x", "y"}, Ship: &address{Line1: "l"}, Price: -150, Day: noon.Truncate(day), Small: 255},
		{ID: 2, At: time.UnixMilli(-1).UTC(), Tags: []string{}, Price: 1, Day: time.Unix(0, 0).UTC()},
	}
}

func TestOtherTools(t *testing.T) {
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name+".parquet") }
	testenv.Python(t, script, "make", dir)

	for _, tool := range []string{"pyarrow", "millis", "int96", "duckdb", "polars"} {
		before := contents(t, in(tool))
		must(t, Append(in(tool), orders()))
		wantExtended(t, before, contents(t, in(tool)))
		equal(t, read[order](t, in(tool)), slices.Repeat(orders(), 2))
	}
	type frame struct {
		Kind    string
		Nothing *string
	}
	kinds := make([]frame, 300)
	for i := range kinds {
		kinds[i].Kind = string(rune('Ā' + i))
	}
	wantError(t, Append(in("pandas"), kinds, RowGroupRows(129)), ErrValue, "128 distinct")
	must(t, Append(in("pandas"), kinds, RowGroupRows(128)))
	wantError(t, Append(in("pandas"), []frame{{Nothing: new("")}}), ErrValue, "only nulls")
	equal(t, read[frame](t, in("pandas"))[2:], kinds)

	must(t, Append(in("vectors"), rowsOf([]float32{3, 4})))
	wantError(t, Append(in("vectors"), rowsOf([]float32{3, 4}, []float32{5})), ErrValue, "fixes them at 2")
	wantError(t, Append(in("vectors"), rowsOf([]float32{})), ErrValue, "fixes them at 2")
	must(t, Append(in("enum"), rowsOf("c", "é;b")))
	wantError(t, Append(in("enum"), rowsOf("b")), ErrValue, "not in the enum")
	must(t, Append(in("geo"), rowsOf([]byte{1})))

	must(t, errors.Join(
		Write(in("scalars"), someScalars(), BloomFilters("S", "B", "Fixed")),
		Write(in("nested"), someNested()),
		Write(in("empty"), []nested{}),
		WriteColumns(in("people"), peopleSchema(t), peopleColumns(nil)),
	))
	testenv.Python(t, script, "check", dir)
}

// Each file gets a copy of its own rows, through the column level and through a
// splice. pyarrow must then find them twice.
func TestCorpus(t *testing.T) {
	corpus, dir := testenv.Shared(t, "corpus", "parquet"), t.TempDir()
	entries, err := os.ReadDir(corpus)
	must(t, err)
	for _, e := range entries {
		t.Run(e.Name(), func(t *testing.T) {
			source, path := filepath.Join(corpus, e.Name()), filepath.Join(dir, "appended-"+e.Name())
			f, before := open(t, source), contents(t, source)
			must(t, os.WriteFile(path, before, 0o666))
			must(t, AppendColumns(path, f.Schema(), func(w *ColumnWriter) error {
				for group := range f.RowGroups() {
					g := w.RowGroup()
					for _, leaf := range f.schema.leaves {
						must(t, copier(leaf)(t, g, f, group, leaf.path()))
					}
				}
				return nil
			}))
			wantExtended(t, before, contents(t, path))
			must(t, Splice(filepath.Join(dir, "spliced-"+e.Name()), []string{source, source}))
			mustSchema(t, f.Schema().Fields()...)
		})
	}
	testenv.Python(t, script, "corpus", dir, corpus)
}

func copier(leaf *node) func(*testing.T, *RowGroup, *File, int, string) error {
	switch {
	case leaf.isBinary():
		return copyColumn[[]byte]
	case leaf.Type == Bool:
		return copyColumn[bool]
	case leaf.Type == UInt64:
		return copyColumn[uint64]
	case leaf.Type == Float32 || leaf.Type == Float64:
		return copyColumn[float64]
	}
	return copyColumn[int64]
}

func copyColumn[V Value](t *testing.T, g *RowGroup, f *File, group int, path string) error {
	values, levels := readColumn[V](t, f, group, path, 7)
	return WriteColumn(g, path, values, levels)
}

// corpusRows reads a file as structs, and checks that it takes them back.
func corpusRows[T any](t *testing.T, name string) []T {
	t.Helper()
	path := tempPath(t)
	must(t, os.WriteFile(path, contents(t, testenv.Shared(t, "corpus", "parquet", name+".parquet")), 0o666))
	rows := read[T](t, path)
	must(t, Append(path, rows))
	equal(t, read[T](t, path), slices.Repeat(rows, 2))
	return rows
}

func TestCorpusAsStructs(t *testing.T) {
	equal(t, corpusRows[struct{ A [][]int32 }](t, "old_list_structure")[0].A, [][]int32{{1, 2}, {3, 4}})

	type phone struct {
		Number int64
		Kind   *string
	}
	type book struct{ Phone []phone }
	phones := corpusRows[struct {
		ID           int32
		PhoneNumbers *book
	}](t, "repeated_no_annotation")
	equal(t, []*book{phones[0].PhoneNumbers, phones[2].PhoneNumbers, phones[4].PhoneNumbers},
		[]*book{nil, {[]phone{}}, {[]phone{{1111111111, new("home")}}}})

	maps := corpusRows[struct {
		A map[string]map[int32]bool
		B int32
		C float64
	}](t, "nested_maps.snappy")
	equal(t, maps[0].A, map[string]map[int32]bool{"a": {1: true, 2: false}})

	equal(t, corpusRows[struct {
		Value int64 `parquet:",decimal(2:25)"`
	}](t, "fixed_length_decimal")[23].Value, int64(2400))

	// Its last value overflowed when Spark wrote it.
	times := corpusRows[struct{ A *time.Time }](t, "int96_from_spark")
	equal(t, []int64{times[0].A.UnixMicro(), times[5].A.UnixMicro()}, []int64{1704141296123456, 9089380393200000000})
}
