package arrowipc

import (
	"bytes"
	"errors"
	"runtime/metrics"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/siltdb/silt/internal/decode/events"
	"github.com/siltdb/silt/internal/schema"
)

// stream has two batches of two rows.
func stream(t testing.TB, opts ...ipc.Option) []byte {
	text := arrow.BinaryTypes.String
	s := arrow.NewSchema([]arrow.Field{
		schema.Field("t", schema.Timestamp), schema.Field("m", arrow.MapOf(text, arrow.ListOf(arrow.PrimitiveTypes.Int64))),
		schema.Field("d", &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: text}), schema.Field("v", arrow.BinaryTypes.StringView),
	}, new(arrow.NewMetadata([]string{"key"}, []string{"value"})))
	rec, _, err := array.RecordFromJSON(memory.DefaultAllocator, s,
		strings.NewReader(`[{"t":1,"m":[{"key":"k","value":[1,null]}],"d":"x","v":"longer than twelve bytes"},{}]`))
	var out bytes.Buffer
	w := ipc.NewWriter(&out, append(opts, ipc.WithSchema(s))...)
	if err := errors.Join(err, w.Write(rec), w.Write(rec), w.Close()); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func within(limit int64) events.Reserve {
	return func(bytes int64) error {
		if bytes > limit {
			return events.ErrTooLarge
		}
		limit -= bytes
		return nil
	}
}

// pandas gives the null type to a column of None, and to the inside of empty lists.
func TestNullType(t *testing.T) {
	s := arrow.NewSchema([]arrow.Field{
		schema.Field("n", arrow.PrimitiveTypes.Int64), schema.Field("none", arrow.Null), schema.Field("l", arrow.ListOf(arrow.Null)),
		schema.Field("s", arrow.StructOf(schema.Field("none", arrow.Null), schema.Field("b", arrow.FixedWidthTypes.Boolean))),
	}, nil)
	rec, _, err := array.RecordFromJSON(memory.DefaultAllocator, s, strings.NewReader(`[{"n":1,"l":[null],"s":{"b":true}},{"l":[]}]`))
	var out bytes.Buffer
	w := ipc.NewWriter(&out, ipc.WithSchema(s))
	if err := errors.Join(err, w.Write(rec), w.Write(rec), w.Close()); err != nil {
		t.Fatal(err)
	}
	batch, err := Decode(out.Bytes(), within(1<<20))
	if err != nil {
		t.Fatal(err)
	}
	fitted, err := batch.Fit(events.Rules{Schema: schema.Empty})
	if err != nil {
		t.Fatal(err)
	}
	if got := schema.Names(fitted.Record.Schema().Fields()); got != "n, l, s" || fitted.Record.NumRows() != 4 {
		t.Errorf("got %d rows of %s", fitted.Record.NumRows(), got)
	}
}

func TestStreams(t *testing.T) {
	data := stream(t, ipc.WithZstd())
	for _, whole := range [][]byte{data, data[:len(data)-8]} { // The end marker is optional.
		if batch, err := Decode(whole, within(1<<20)); err != nil || batch.Len() != 4 {
			t.Errorf("got %v", err)
		}
	}
	for _, bad := range [][]byte{nil, data[:len(data)-9], bytes.Repeat(data, 2), []byte("ARROW1\x00\x00")} {
		if _, err := Decode(bad, within(1<<20)); !errors.Is(err, events.ErrMalformed) {
			t.Errorf("%d bytes: got %v", len(bad), err)
		}
	}
	if _, err := Decode(data, within(10_000)); !errors.Is(err, events.ErrTooLarge) {
		t.Errorf("with too little memory: got %v", err)
	}
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// check wants a refusal or a sound record, and no memory taken on a message's word.
func check(t *testing.T, data []byte) {
	before := allocated()
	batch, err := Decode(data, within(4<<20))
	var fitted *events.Fitted
	if err == nil {
		fitted, err = batch.Fit(events.Rules{Schema: schema.Empty})
	}
	if err == nil {
		err = array.ValidateRecordFull(fitted.Record)
	}
	if err != nil && !errors.Is(err, events.ErrMalformed) && !errors.Is(err, events.ErrRefused) && !errors.Is(err, events.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
	if took := allocated() - before; took > 64<<20 {
		t.Errorf("%d bytes took %d of memory", len(data), took)
	}
}

func TestAnyChangedByte(t *testing.T) {
	for _, data := range [][]byte{stream(t), stream(t, ipc.WithLZ4())} {
		for i := 0; i < len(data) && (i < 500 || !testing.Short()); i++ {
			for _, flip := range []byte{0x01, 0x7f} {
				broken := bytes.Clone(data)
				broken[i] ^= flip
				if check(t, broken); t.Failed() {
					t.Fatalf("with byte %d ^ %#x", i, flip)
				}
			}
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(stream(f))
	f.Add(stream(f, ipc.WithZstd()))
	f.Fuzz(check)
}
