package parquetfile

import (
	"bytes"
	"errors"
	"io"
	"math"
	"math/big"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"
)

type scalars struct {
	B      bool
	I8     int8
	I16    int16
	I32    int32
	I64    int64
	I      int
	U8     uint8
	U16    uint16
	U32    uint32
	U64    uint64
	F32    float32
	F64    float64
	S      string
	Raw    []byte
	Fixed  [3]byte
	At     time.Time
	Millis time.Time `parquet:",timestamp(millisecond:local)"`
	Nanos  int64     `parquet:",timestamp(nanosecond)"`
	Day    time.Time `parquet:",date"`
	Clock  int32     `parquet:",time(millisecond)"`
	Price  int64     `parquet:",decimal(2:9)"`
	Wide   int64     `parquet:",decimal(3:30)"`
	ID     [16]byte  `parquet:",uuid"`
	Doc    []byte    `parquet:",json"`
	Note   string    `parquet:",optional,dict"`
}

var noon = time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC)

func someScalars() []scalars {
	return []scalars{
		{
			true, math.MinInt8, math.MinInt16, math.MinInt32, math.MinInt64, -1, math.MaxUint8, math.MaxUint16, math.MaxUint32,
			math.MaxUint64, 1.5, math.Inf(-1), "é\x00", []byte{0xff}, [3]byte{1, 2, 3}, noon.Add(time.Microsecond),
			noon.Add(time.Millisecond), 1000, noon.Truncate(day), 1500, -12345, math.MinInt64, [16]byte{15: 1}, []byte(`{"a":1}`), "n",
		},
		{Raw: []byte{}, At: time.Unix(-1, 999_999_000).UTC(), I64: math.MaxInt64},
		{},
	}
}

type pet struct {
	Name string   `parquet:"name"`
	Toys []string `parquet:"toys"`
}

type address struct {
	Line1 string  `parquet:"line1"`
	Line2 *string `parquet:"line2"`
}

type nested struct {
	Home  address                   `parquet:"home"`
	Work  *address                  `parquet:"work"`
	Grid  [][]*int32                `parquet:"grid"`
	Pets  []*pet                    `parquet:"pets"`
	Attrs map[string]map[int64]*pet `parquet:"attrs"`
	Blobs map[bool][]byte           `parquet:"blobs"`
}

func someNested() []nested {
	return []nested{
		{
			Home: address{"a", new("b")}, Work: &address{}, Grid: [][]*int32{{new(int32(1)), nil}, nil, {}},
			Pets:  []*pet{{"rex", []string{"x", "y"}}, nil, {"tom", []string{}}, {}},
			Attrs: map[string]map[int64]*pet{"k": {2: nil, 1: {Name: "p"}}, "e": {}, "n": nil},
			Blobs: map[bool][]byte{true: {}, false: nil},
		},
		{Grid: [][]*int32{}, Pets: []*pet{}, Attrs: map[string]map[int64]*pet{}},
		{},
	}
}

// randomize makes nil, empty and full about as likely as each other.
func randomize(rng *rand.Rand, v reflect.Value) {
	n := rng.IntN(5) - 1
	switch t := v.Type(); {
	case v.CanInt():
		v.SetInt(int64(rng.Int32()))
	case t.Kind() == reflect.String:
		v.SetString(strconv.Itoa(rng.IntN(1000)))
	case t.Kind() == reflect.Struct:
		for _, f := range v.Fields() {
			randomize(rng, f)
		}
	case n < 0:
	case t.Kind() == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		randomize(rng, v.Elem())
	case t.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(t, n, n))
		for i := range n {
			randomize(rng, v.Index(i))
		}
	case t.Kind() == reflect.Map:
		v.Set(reflect.MakeMap(t))
		for range n {
			key, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
			randomize(rng, key)
			randomize(rng, value)
			v.SetMapIndex(key, value)
		}
	}
}

func randomNested(n int) []nested {
	rng, rows := rand.New(rand.NewPCG(1, 2)), make([]nested, n)
	for i := range rows {
		randomize(rng, reflect.ValueOf(&rows[i]).Elem())
	}
	return rows
}

func roundTrip[T any](t *testing.T, rows []T, opts ...Option) {
	t.Helper()
	if got := read[T](t, written(t, rows, opts...)); !reflect.DeepEqual(got, rows) {
		t.Errorf("%d rows of %T came back as %d, and changed", len(rows), rows, len(got))
	}
}

func TestRoundTrip(t *testing.T) {
	type inner struct{ A, B int }
	type level int8
	type mixed struct {
		inner
		Level   level
		Small   []uint8 `parquet:"small,list"`
		Bare    []pet   `parquet:"bare,array"`
		Skipped func()  `parquet:"-"`
		_       int
	}
	roundTrip(t, someScalars())
	roundTrip(t, slices.Repeat(someScalars(), 1500))
	roundTrip(t, someNested())
	roundTrip(t, randomNested(5000), RowGroupRows(2200))
	roundTrip(t, []mixed{{inner: inner{1, 2}, Level: 3, Small: []uint8{4}, Bare: []pet{{Name: "a"}, {}}}, {}})
	roundTrip(t, []*pet{{Name: "a"}, {}})
	roundTrip(t, []nested{})
	roundTrip(t, make([]of[[1000]byte], 30_000)) // Far larger than its file.
}

func TestTimeKeepsItsInstantToTheMicrosecond(t *testing.T) {
	type row struct {
		At  time.Time
		Day time.Time `parquet:",date"`
	}
	late := time.Date(1960, 5, 1, 23, 0, 0, 1999, time.FixedZone("", -5*3600))
	want := row{time.Date(1960, 5, 2, 4, 0, 0, 1000, time.UTC), time.Date(1960, 5, 1, 0, 0, 0, 0, time.UTC)}
	equal(t, read[row](t, written(t, []row{{late, late}})), []row{want})
}

func TestRowGroupsByDefault(t *testing.T) {
	f := open(t, written(t, make([]of[bool], DefaultRowGroupRows+1)))
	equal(t, []int64{int64(f.RowGroups()), f.RowGroupRows(0), f.RowGroupRows(1), f.RowGroupRows(2)}, []int64{2, 131072, 1, 0})
}

func TestStreaming(t *testing.T) {
	rows := randomNested(300)
	var buf bytes.Buffer
	w, err := NewWriter[nested](&buf, RowGroupRows(100), Metadata("k", "old"), Metadata("k", "v"))
	must(t, err)
	must(t, w.Write(rows[:7]...))
	must(t, errors.Join(w.Flush(), w.Flush()))
	must(t, w.Write(rows[7:]...))
	must(t, w.Close())
	wantError(t, w.Write(rows...), ErrClosed, "")
	wantError(t, w.Close(), ErrClosed, "")

	f := inMemory(t, buf.Bytes())
	equal(t, []any{f.Rows(), f.RowGroups(), f.Metadata()}, []any{int64(300), 4, map[string]string{"k": "v"}})
	r, err := NewReader[nested](f)
	must(t, err)
	var got []nested
	for row, err := range r.All() {
		must(t, err)
		if got = append(got, row); len(got) == 10 {
			break
		}
	}
	for batch := make([]nested, 64); ; {
		n, err := r.Read(batch)
		if errors.Is(err, io.EOF) {
			break
		}
		must(t, err)
		got = append(got, batch[:n]...)
	}
	equal(t, got, rows)
}

func TestWriterCopiesWhatItIsGiven(t *testing.T) {
	var buf bytes.Buffer
	w, err := NewWriter[of[[]byte]](&buf)
	must(t, err)
	reused := []byte("a")
	must(t, w.Write(of[[]byte]{reused}))
	reused[0] = 'b'
	must(t, errors.Join(w.Write(of[[]byte]{reused}), w.Close()))
	r, err := NewReader[of[[]byte]](inMemory(t, buf.Bytes()))
	must(t, err)
	rows := make([]of[[]byte], 2)
	_, err = r.Read(rows)
	must(t, err)
	rows[0].V = append(rows[0].V, '!')
	equal(t, rows, rowsOf([]byte("a!"), []byte("b")))
}

func schemaError[T any]() error {
	_, err := SchemaOf[T]()
	return err
}

func TestUnsupportedFieldIsNamed(t *testing.T) {
	type tree struct{ Kids []tree }
	type loop []loop
	type linked struct{ *pet }
	for mention, err := range map[string]error{
		".V is chan int":     schemaError[of[chan int]](),
		".V[].V is":          schemaError[of[[]of[any]]](),
		".V is complex128":   schemaError[of[complex128]](),
		".V is *int":         schemaError[of[**int]](),
		".V is [2]int":       schemaError[of[[2]int]](),
		".V is [0]uint8":     schemaError[of[[0]byte]](),
		"a map's keys":       schemaError[of[map[address]int]](),
		"no exported fields": schemaError[of[*big.Int]](),
		"tree.Kids[]":        schemaError[tree](),
		"contains itself":    schemaError[of[loop]](),
		"linked.pet":         schemaError[linked](),
		"expected a struct":  schemaError[int](),
		`unknown option "opt"`: schemaError[struct {
			A int `parquet:"a,opt"`
		}](),
		"must give the unit": schemaError[struct {
			A int64 `parquet:"a,timestamp"`
		}](),
		"cannot be stored as Date": schemaError[struct {
			A string `parquet:"a,date"`
		}](),
		"nothing in an array": schemaError[struct {
			A []*int `parquet:"a,array"`
		}](),
		"two fields": schemaError[struct {
			A int
			B int `parquet:"A"`
		}](),
	} {
		wantError(t, err, ErrSchema, mention)
	}
}

func TestRefusedValueLeavesTheOldFile(t *testing.T) {
	path := written(t, rowsOf(1))
	before := contents(t, path)
	type nanos struct {
		V time.Time `parquet:"v,timestamp(nanosecond)"`
	}
	for mention, err := range map[string]error{
		`row 1: value does not fit: column "v": "\xff"`: Write(path, rowsOf("a", "\xff"), RowGroupRows(1)),
		`"v.key_value.key"`:                             Write(path, rowsOf(map[string]int{"\xc3": 1})),
		"0001-01-01":                                    Write(path, []nanos{{}}),
		"300000-":                                       Write(path, rowsOf(noon.AddDate(300_000-2026, 0, 0))),
		"a pointer is nil":                              Write(path, []*pet{nil}),
		`"Price"`:                                       Write(path, []scalars{{Price: 1e9}}),
		`"Clock"`:                                       Write(path, []scalars{{Clock: -1}}),
		"is not JSON":                                   Write(path, []scalars{{Doc: []byte("{")}}),
	} {
		wantError(t, err, ErrValue, mention)
	}
	wantError(t, Write(path, rowsOf(1), RowGroupRows(0)), ErrOption, "RowGroupRows")
	wantError(t, Write(path, rowsOf(1), BloomFilters("w")), ErrSchema, `"w"`)
	equal(t, contents(t, path), before)
	entries, err := os.ReadDir(filepath.Dir(path))
	must(t, err)
	equal(t, len(entries), 1)
}

func TestBadByteIsFoundAnywhere(t *testing.T) {
	for size := range 30 {
		text := bytes.Repeat([]byte("a"), size)
		equal(t, isUTF8(text) && isUTF8(append(text, "é"...)), true)
		for i := range text {
			text[i] = 0x80
			equal(t, isUTF8(text), false)
			text[i] = 'a'
		}
	}
}

func readError[T any](path string) error {
	_, err := Read[T](path)
	return err
}

func TestReadRefusesWhatDoesNotFit(t *testing.T) {
	ints, all := written(t, rowsOf[int64](1)), written(t, someScalars())
	for i, err := range []error{
		readError[of[int32]](ints),
		readError[of[uint64]](ints),
		readError[of[float64]](ints),
		readError[of[string]](ints),
		readError[of[time.Time]](ints),
		readError[of[[]int64]](ints),
		readError[of[pet]](ints),
		readError[struct{ V, Other int64 }](ints),
		readError[struct{ Other *int64 }](ints),
		readError[struct{ U64 int64 }](all),
		readError[struct{ U32 int32 }](all),
		readError[struct{ F64 float32 }](all),
		readError[struct{ Price int64 }](all),
		readError[struct{ Wide []byte }](all),
		readError[struct{ At int64 }](all),
		readError[struct{ Fixed [4]byte }](all),
		readError[struct {
			Day int64 `parquet:",timestamp(millisecond)"`
		}](all),
	} {
		if !errors.Is(err, ErrSchema) {
			t.Errorf("case %d: got %v", i, err)
		}
	}
	wantError(t, readError[struct{ Note string }](all), ErrValue, `row 1: value does not fit: column "Note": it has a null`)
	wantError(t, readError[struct{ Raw *string }](all), ErrValue, "UTF-8")
	wantError(t, readError[struct {
		At int64 `parquet:",timestamp(millisecond)"`
	}](all), ErrValue, `"At"`)
	wantError(t, readError[struct {
		Wide int32 `parquet:",decimal(3:30)"`
	}](all), ErrValue, `"Wide"`)
}

func TestReadTakesSomeColumnsAndWidensThem(t *testing.T) {
	type wider struct {
		U32    *int64  `parquet:"u32"`
		F32    float64 `parquet:"f32"`
		S      []byte
		Nanos  time.Time
		Gained []string
	}
	got := read[wider](t, written(t, someScalars()))
	equal(t, got[0], wider{new(int64(math.MaxUint32)), 1.5, []byte("é\x00"), time.UnixMicro(1).UTC(), nil})

	// None of the fields inside are in the file, but its nulls and lengths count.
	type gained struct{ New *int }
	type row struct {
		Work *gained
		Pets []*gained
	}
	equal(t, read[row](t, written(t, someNested())), []row{{&gained{}, []*gained{{}, nil, {}, {}}}, {Pets: []*gained{}}, {}})
	lists := written(t, rowsOf([]of[[]int]{{[]int{1, 2}}, {}, {[]int{3}}}))
	equal(t, read[of[[]gained]](t, lists), rowsOf([]gained{{}, {}, {}}))
}

func TestDamageIsAnErrorOrHarmless(t *testing.T) {
	data := contents(t, written(t, randomNested(40), RowGroupRows(25)))
	scan := func(data []byte) error {
		f, err := NewFile(bytes.NewReader(data), int64(len(data)))
		if err != nil {
			return err
		}
		if f.Rows() > 1000 {
			t.Errorf("a count of %d rows was believed", f.Rows())
			return nil
		}
		_, err = readGroups[nested](f)
		return err
	}
	for n := 0; n < len(data); n += 97 {
		wantError(t, scan(data[:n]), ErrInvalid, "")
	}
	rng, refused := rand.New(rand.NewPCG(3, 4)), 0
	for range 1500 {
		damaged := slices.Clone(data)
		damaged[rng.IntN(len(data))] = byte(rng.Uint32())
		if err := scan(damaged); errors.Is(err, ErrInvalid) || errors.Is(err, ErrSchema) || errors.Is(err, ErrValue) {
			refused++
		} else if err != nil {
			t.Errorf("an error of no kind: %v", err)
		}
	}
	if refused < 300 {
		t.Errorf("only %d damaged files were refused", refused)
	}
}
