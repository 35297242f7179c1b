package parquetfile

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"testing"
	"time"
)

func peopleSchema(t testing.TB) *Schema {
	return mustSchema(t,
		Field{Name: "xs", Type: Int64, Array: true},
		Field{Name: "address", Type: Struct, Optional: true, Fields: []Field{
			{Name: "line1", Type: String}, {Name: "line2", Type: String, Optional: true},
		}},
		Field{Name: "pets", Type: List, Optional: true, Fields: []Field{{Type: Struct, Fields: []Field{
			{Name: "name", Type: String}, {Name: "toys", Type: List, Fields: []Field{{Type: String}}},
		}}}},
		Field{Name: "a.b", Type: Map, Fields: []Field{{Type: String}, {Type: Timestamp}}},
	)
}

type person struct {
	Xs      []int64              `parquet:"xs,array"`
	Address *address             `parquet:"address"`
	Pets    []pet                `parquet:"pets"`
	Seen    map[string]time.Time `parquet:"a.b"`
}

func people() []person {
	return []person{
		{[]int64{1, 2, 3}, &address{Line1: "a"}, []pet{{"rex", []string{"x", "y"}}, {"tom", []string{}}}, map[string]time.Time{"k": noon}},
		{Xs: []int64{4, 5}, Seen: map[string]time.Time{}},
	}
}

type columnWrite func(*RowGroup) error

func col[V Value](path string, values []V, rep, def []int16) columnWrite {
	return func(g *RowGroup) error { return WriteColumn(g, path, values, Levels{Rep: rep, Def: def}) }
}

// peopleColumns writes people(), but for the columns that changes replace.
func peopleColumns(changes map[int]columnWrite) func(*ColumnWriter) error {
	columns := []columnWrite{
		col("xs", []int64{1, 2, 3, 4, 5}, []int16{0, 1, 1, 0, 1}, nil),
		col("address.line1", []string{"a"}, nil, []int16{1, 0}),
		col("address.line2", []string{}, nil, []int16{1, 0}),
		col("pets.list.element.name", []string{"rex", "tom"}, []int16{0, 1, 0}, []int16{2, 2, 0}),
		col("pets.toys", [][]byte{[]byte("x"), []byte("y")}, []int16{0, 2, 1, 0}, []int16{3, 3, 2, 0}),
		col(`"a.b".key`, []string{"k"}, []int16{0, 0}, []int16{1, 0}),
		col(`"a.b".value`, []time.Time{noon}, []int16{0, 0}, []int16{1, 0}),
	}
	for i, c := range changes {
		columns[i] = c
	}
	return func(w *ColumnWriter) error {
		g := w.RowGroup()
		for _, write := range slices.Backward(columns) {
			_ = write(g) // A caller that ignores errors must get no file either.
		}
		return nil
	}
}

func TestColumnsMakeRows(t *testing.T) {
	path := tempPath(t)
	must(t, WriteColumns(path, peopleSchema(t), peopleColumns(nil)))
	equal(t, read[person](t, path), people())
}

func TestBadColumnsMakeNoFile(t *testing.T) {
	five := []int64{1, 2, 3, 4, 5}
	for _, c := range []struct {
		column  int
		write   columnWrite
		kind    error
		mention string
	}{
		{0, col("xs", five, nil, nil), ErrLevels, "0 repetition levels"},
		{0, col("xs", five, []int16{0, 1, 1, 0}, nil), ErrLevels, "4 repetition levels"},
		{0, col("xs", five, []int16{0, 1, 2, 0, 1}, nil), ErrLevels, "repetition level 2"},
		{0, col("xs", five, []int16{1, 0, 1, 0, 1}, nil), ErrLevels, "a row starts with 0"},
		{0, col("xs", five, []int16{0, 1, 0, 0, 1}, nil), ErrLevels, `"xs" has 3`},
		{0, col("xs", five[:2], []int16{0, 1, 0}, []int16{0, 1, 1}), ErrLevels, "null or empty"},
		{0, col("xs", five[:2], []int16{0, 1, 0}, []int16{1, 0, 1}), ErrLevels, "null or empty"},
		{1, col("address.line1", []string{"a"}, nil, []int16{1, 1}), ErrLevels, "definition levels for 2"},
		{1, col("address.line1", []string{"a"}, nil, []int16{1, -1}), ErrLevels, "definition level -1"},
		{1, col("address.line1", []string{"a"}, []int16{0, 1}, []int16{1, 0}), ErrLevels, "repetition level 1"},
		{1, col("address.line1", []string{"a"}, nil, []int16{0, 1}), ErrLevels, `disagree about "address"`},
		{2, func(*RowGroup) error { return nil }, ErrLevels, `"address.line2" has 0 rows`},
		{3, col("pets.name", []string{"rex"}, []int16{0, 0}, []int16{2, 0}), ErrLevels, "disagree"},
		{3, col("pets.name", []string{"rex", "tom"}, []int16{0, 1, 0}, []int16{2, 2, 1}), ErrLevels, "disagree"},
		{5, col(`"a.b".key`, []string{"k", "l"}, []int16{0, 1, 0}, []int16{1, 1, 0}), ErrLevels, "disagree"},
		{0, col("xs", []int32{1}, []int16{0}, nil), ErrSchema, "int32"},
		{1, col("address", []string{"a"}, nil, nil), ErrSchema, "address.line1"},
		{1, col("address.line1", [][]byte{{0xff}}, nil, []int16{1, 0}), ErrValue, "UTF-8"},
	} {
		path := tempPath(t)
		write := peopleColumns(map[int]columnWrite{c.column: c.write})
		wantError(t, WriteColumns(path, peopleSchema(t), write), c.kind, c.mention)
		_, err := os.Stat(path)
		wantError(t, err, fs.ErrNotExist, "")
	}
}

func TestRowGroupLifetime(t *testing.T) {
	var buf bytes.Buffer
	s := mustSchema(t, Field{Name: "v", Type: Int8})
	w, err := NewColumnWriter(&buf, s)
	must(t, err)
	w.RowGroup()
	g := w.RowGroup()
	must(t, errors.Join(WriteColumn(g, "v", []int{1}, Levels{}), WriteColumn(g, "V", []int8{2}, Levels{}), g.Close()))
	wantError(t, g.Close(), ErrClosed, "")
	must(t, w.Close())
	equal(t, inMemory(t, buf.Bytes()).RowGroupRows(0), int64(2))

	wantError(t, WriteColumns(tempPath(t), s, func(w *ColumnWriter) error {
		g := w.RowGroup()
		w.RowGroup()
		return WriteColumn(g, "v", []int8{1}, Levels{})
	}), ErrClosed, "")
	wantError(t, WriteColumns(tempPath(t), s, func(w *ColumnWriter) error {
		return WriteColumn(w.RowGroup(), "v", []int{128}, Levels{})
	}), ErrValue, "128")
}

// readColumn reads a chunk through buffers of the given size.
func readColumn[V Value](t testing.TB, f *File, group int, path string, size int) (values []V, levels Levels) {
	t.Helper()
	r, err := NewColumnReader[V](f, group, path)
	must(t, err)
	buffer, l := make([]V, size), Levels{make([]int16, size), make([]int16, size)}
	for {
		n, entries, err := r.Read(buffer, l)
		if errors.Is(err, io.EOF) {
			return values, levels
		}
		must(t, err)
		values = append(values, buffer[:n]...)
		levels = Levels{append(levels.Rep, l.Rep[:entries]...), append(levels.Def, l.Def[:entries]...)}
	}
}

func TestReadColumns(t *testing.T) {
	f := open(t, written(t, slices.Repeat(people(), 700)))
	for _, size := range []int{1, 3, 5000} {
		xs, levels := readColumn[int64](t, f, 0, "xs", size)
		equal(t, xs, slices.Repeat([]int64{1, 2, 3, 4, 5}, 700))
		equal(t, levels.Rep, slices.Repeat([]int16{0, 1, 1, 0, 1}, 700))
		toys, levels := readColumn[string](t, f, 0, "pets.toys", size)
		equal(t, toys, slices.Repeat([]string{"x", "y"}, 700))
		equal(t, levels, Levels{slices.Repeat([]int16{0, 2, 1, 0}, 700), slices.Repeat([]int16{4, 4, 3, 0}, 700)})
	}

	r, err := NewColumnReader[string](f, 0, "address.line1")
	must(t, err)
	_, _, err = r.Read(nil, Levels{})
	wantError(t, err, io.ErrShortBuffer, "")
	_, _, err = r.Read(make([]string, 9), Levels{})
	wantError(t, err, ErrValue, "null")
	r, err = NewColumnReader[string](f, 0, "pets.name")
	must(t, err)
	_, _, err = r.Read(make([]string, 9), Levels{})
	wantError(t, err, ErrLevels, "no buffer")
	_, err = NewColumnReader[float64](f, 0, "xs")
	wantError(t, err, ErrSchema, "float64")
	if _, err = NewColumnReader[int64](f, 1, "xs"); err == nil {
		t.Error("read a row group that is not there")
	}
}

func TestReadingColumnsDoesNotAllocatePerValue(t *testing.T) {
	const rows = 100_000
	type row struct {
		N *int64
		S string
	}
	f := open(t, written(t, slices.Repeat([]row{{new(int64(1)), "a"}, {nil, "b"}}, rows/2)))
	numbers, texts, levels := make([]int64, rows), make([]string, rows), Levels{Def: make([]int16, rows)}
	allocations := testing.AllocsPerRun(1, func() {
		n, err := NewColumnReader[int64](f, 0, "N")
		must(t, err)
		s, err := NewColumnReader[string](f, 0, "S")
		must(t, err)
		gotNumbers, _, numberErr := n.Read(numbers, levels)
		gotTexts, _, textErr := s.Read(texts, Levels{})
		must(t, errors.Join(numberErr, textErr))
		equal(t, gotNumbers+gotTexts, rows/2+rows)
	})
	if allocations > rows/100 {
		t.Errorf("%v allocations for %d rows", allocations, rows)
	}
}

func TestSchemaDescribesItself(t *testing.T) {
	s := peopleSchema(t)
	type levels struct {
		path     string
		def, rep int16
	}
	var got []levels
	for _, c := range s.Columns() {
		got = append(got, levels{c.Path, c.MaxDef, c.MaxRep})
	}
	equal(t, got, []levels{
		{"xs", 1, 1}, {"address.line1", 1, 0}, {"address.line2", 2, 0}, {"pets.list.element.name", 2, 1},
		{"pets.list.element.toys.list.element", 3, 2}, {`"a.b".key_value.key`, 1, 1}, {`"a.b".key_value.value`, 1, 1},
	})
	xs, _ := s.Field("xs")
	equal(t, xs, Field{Name: "xs", Type: Int64, Array: true})
	toys, _ := s.Field("pets.toys")
	equal(t, toys, Field{Name: "toys", Type: List, Fields: []Field{{Name: "element", Type: String}}})
	_, dotted := s.Field("a.b")
	_, missing := s.Field("address.line3")
	equal(t, []bool{dotted, missing}, []bool{true, false})

	all, err := SchemaOf[scalars]()
	must(t, err)
	for _, s := range []*Schema{s, all} {
		equal(t, mustSchema(t, s.Fields()...).tree.Elements(), s.tree.Elements())
	}
}

func TestBadSchemas(t *testing.T) {
	cycle := []Field{{Name: "f", Type: Struct}}
	cycle[0].Fields = cycle
	for mention, f := range map[string]Field{
		"Type(0)":               {},
		"no fields":             {Type: Struct},
		"one field":             {Type: List},
		"two fields":            {Type: Map, Fields: []Field{{Type: Bool}}},
		"key must be":           {Type: Map, Fields: []Field{{Type: Bool, Optional: true}, {Type: Bool}}},
		"cannot be optional":    {Type: Bool, Array: true, Optional: true},
		"cannot hold an array":  {Type: List, Fields: []Field{{Type: Bool, Array: true}}},
		"a Bool has no fields":  {Type: Bool, Fields: []Field{{}}},
		"expected a precision":  {Type: Decimal},
		"20 digits take 9 to":   {Type: Decimal, Precision: 20, Length: 8},
		"its unit is 1s":        {Type: Timestamp, Unit: time.Second},
		"its length is -1":      {Type: Bytes, Length: -1},
		"must be optional":      {Type: Null},
		"UTF-8 and not empty":   {Type: Struct, Fields: []Field{{Type: Bool}}},
		"it is nested too deep": cycle[0],
	} {
		f.Name = "f"
		_, err := NewSchema([]Field{f})
		wantError(t, err, ErrSchema, mention)
		wantError(t, err, ErrSchema, `field "f`)
	}
}
