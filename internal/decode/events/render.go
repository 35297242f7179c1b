package events

import (
	"encoding/base64"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/go-faster/jx"
)

// appendText writes a value as a String column holds it.
func (r *Rows) appendText(to []byte, c *cell) []byte {
	switch c.kind {
	case null:
		return append(to, "null"...)
	case boolean:
		return strconv.AppendBool(to, c.num != 0)
	case integer:
		return strconv.AppendInt(to, int64(c.num), 10)
	case unsigned:
		return strconv.AppendUint(to, c.num, 10)
	case float:
		f := math.Float64frombits(c.num)
		if f == math.Trunc(f) && math.Abs(f) < 1e21 {
			return strconv.AppendFloat(to, f, 'f', 0, 64)
		}
		return strconv.AppendFloat(to, f, 'g', -1, 64)
	case blob:
		return base64.StdEncoding.AppendEncode(to, r.textOf(c))
	case instant:
		return time.UnixMicro(int64(c.num)).UTC().AppendFormat(to, time.RFC3339Nano)
	case object, list, mixed:
		return r.appendMembers(to, c, nil)
	}
	return append(to, r.textOf(c)...)
}

func (r *Rows) appendPart(to []byte, c *cell, only []uint32) []byte {
	if c.kind >= object {
		return r.appendMembers(to, c, only)
	}
	return r.appendText(to, c)
}

func (r *Rows) appendJSON(to []byte, c *cell) []byte {
	switch f := math.Float64frombits(c.num); {
	case c.kind == str:
		return quote(to, r.textOf(c))
	case c.kind == blob, c.kind == instant, c.kind == float && (math.IsNaN(f) || math.IsInf(f, 0)):
		return quote(to, r.appendText(nil, c))
	}
	return r.appendText(to, c)
}

// appendMembers writes an object or array as JSON. Given a sorted list of cells,
// it writes only those and the way to them; other elements of arrays are null.
func (r *Rows) appendMembers(to []byte, of *cell, only []uint32) []byte {
	brackets := "[]"
	if of.kind == object {
		brackets = "{}"
	}
	to = append(to, brackets[0])
	empty := len(to)
	for i, m := range r.members(of) {
		at, whole := slices.BinarySearch(only, i)
		whole = whole || only == nil
		part := m.kind >= object && at < len(only) && only[at] < m.end
		if !whole && !part && of.kind == object {
			continue
		}
		if len(to) > empty {
			to = append(to, ',')
		}
		if of.kind == object {
			to = append(quote(to, r.nameOf(m.name)), ':')
		}
		switch {
		case whole:
			to = r.appendJSON(to, m)
		case part:
			to = r.appendMembers(to, m, only)
		default:
			to = append(to, "null"...)
		}
	}
	return append(to, brackets[1])
}

func quote(to, text []byte) []byte {
	w := jx.Writer{Buf: to}
	w.ByteStr(text)
	return w.Buf
}
