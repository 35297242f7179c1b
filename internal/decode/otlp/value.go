package otlp

import (
	"encoding/base64"
	"math"
	"strconv"

	"github.com/go-faster/jx"

	"github.com/siltdb/silt/internal/schema"
)

// maxGrowth bounds how much longer than its protobuf a value is as JSON: a
// control character takes six bytes.
const maxGrowth = 6

// attribute reads a KeyValue. The value is as the value method gives it.
func (d *decoder) attribute(data []byte) (key, value []byte) {
	m := d.message(data)
	return d.printable(m[pairKey].bytes), d.value(m[pairValue].bytes)
}

// choice returns the field that an AnyValue has set, or 0.
func (d *decoder) choice(data []byte) (kind number, value field) {
	for num, f := range d.fields(data) {
		if num <= valueBlob {
			kind, value = num, f
		}
	}
	return kind, value
}

// value returns an AnyValue as text, which lasts until the next call: a string as
// it is, bytes in base64, and anything else as JSON. An empty value is nil.
func (d *decoder) value(data []byte) []byte {
	kind, f := d.choice(data)
	switch kind {
	case 0:
		return nil
	case valueString:
		return f.bytes
	}
	if more := maxGrowth*len(data) - d.paid; more > 0 {
		if d.paid += more; !d.afford(more) {
			return nil
		}
	}
	w := jx.Writer{Buf: d.scratch[:0]}
	d.writeJSON(&w, data, 0)
	if d.scratch = w.Buf; len(w.Buf) > 0 && w.Buf[0] == '"' { // Base64, NaN or an infinity.
		return w.Buf[1 : len(w.Buf)-1]
	}
	return w.Buf
}

func (d *decoder) writeJSON(w *jx.Writer, data []byte, depth int) {
	if depth == schema.MaxDepth {
		d.malformed("a value is nested more than %d deep", schema.MaxDepth)
	}
	switch kind, f := d.choice(data); kind {
	case valueString:
		w.ByteStr(d.printable(f.bytes))
	case valueBool:
		w.Bool(f.number != 0)
	case valueInt:
		w.Int64(int64(f.number))
	case valueDouble:
		if x := math.Float64frombits(f.number); math.IsNaN(x) || math.IsInf(x, 0) {
			w.Str(strconv.FormatFloat(x, 'g', -1, 64))
		} else {
			w.Float64(x)
		}
	case valueBlob:
		w.Buf = append(base64.StdEncoding.AppendEncode(append(w.Buf, '"'), f.bytes), '"')
	case valueArray:
		d.writeList(w, f.bytes, "[]", func(member []byte) { d.writeJSON(w, member, depth+1) })
	case valueMap:
		d.writeList(w, f.bytes, "{}", func(member []byte) {
			pair := d.message(member)
			w.ByteStr(d.printable(pair[pairKey].bytes))
			w.RawStr(":")
			d.writeJSON(w, pair[pairValue].bytes, depth+1)
		})
	default:
		w.Null()
	}
}

func (d *decoder) writeList(w *jx.Writer, list []byte, brackets string, write func(member []byte)) {
	w.RawStr(brackets[:1])
	comma := ""
	for member := range d.repeated(list, listValues) {
		w.RawStr(comma)
		write(member)
		comma = ","
	}
	w.RawStr(brackets[1:])
}
