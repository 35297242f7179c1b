package files

import (
	"bytes"
	"fmt"
	"math"
	"math/bits"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/siltdb/silt/internal/schema"
)

// An object with more keys than mostFields is data rather than structure, and is
// kept as JSON text. So is one that would take the import past mostColumns.
const (
	mostFields  = 1000
	mostColumns = 10_000
)

// A walker leads the values of one JSON file to their columns.
type walker struct {
	*job
	decoder *jsontext.Decoder
	at      place
	objects int64   // how many have begun
	lists   int     // how many are open
	rounded example // the first number that DuckDB's parser will round
	text    []byte
}

func kindOf(k jsontext.Kind) kind {
	switch k {
	case '{':
		return kindObject
	case '[':
		return kindArray
	case '"':
		return kindText
	case '0':
		return kindNumber
	case 't', 'f':
		return kindBool
	}
	return 0
}

func (w *walker) record() error {
	if w.decoder.PeekKind() != '{' {
		token, err := w.decoder.ReadToken()
		if err != nil {
			return err
		}
		return fmt.Errorf("%w: a row must be a JSON object, and this starts with %s; if the file is not JSON, pass --format",
			ErrMalformed, quote(token.String()))
	}
	return w.object(w.root)
}

// value reads one value. With no column it is a part of some JSON text.
func (w *walker) value(c *column, k kind) error {
	if c != nil && k != 0 {
		if err := c.admit(k); err != nil {
			return err
		}
		if k&kindNested != 0 && (c.isJSONText() || c.want != nil && c.want.ID() == arrow.STRING) {
			c = nil
		}
	}
	if k&kindNested != 0 && w.decoder.StackDepth() >= schema.MaxDepth {
		return fmt.Errorf("%w: values are nested more than %d deep", ErrMalformed, schema.MaxDepth)
	}
	switch k {
	case kindObject:
		return w.object(c)
	case kindArray:
		return w.array(c)
	}
	raw, err := w.decoder.ReadValue()
	switch {
	case err != nil:
		return err
	case k == kindNumber:
		w.number(c, raw)
	case c == nil || c.values.exhausted():
	case k == kindBool:
		c.values.add(string(raw), asBool, w.at)
	case k == kindText && c.want == nil:
		c.values.add(string(w.unquote(raw)), asTime|verbatim, w.at)
	case k == kindText:
		c.values.add(string(w.unquote(raw)), w.plainText(), w.at)
	}
	return nil
}

func (w *walker) number(c *column, raw []byte) {
	// DuckDB keeps the digits of an integer, and parses any other number as a float.
	if len(raw) > float64Digits && bytes.ContainsAny(raw, ".eE") {
		n, _ := scanNumber(string(raw), point)
		if f, exact := n.float(64); !exact && !math.IsInf(f, 0) {
			if w.rounded.source == nil {
				w.rounded = example{w.at, string(raw)}
			}
			raw = strconv.AppendFloat(nil, f, 'e', -1, 64)
		}
	}
	if c != nil && !c.values.exhausted() {
		if c.values.seen == 0 { // --decimal has no say in JSON's own numbers.
			c.values.left |= c.values.tried & asPoint
		}
		c.values.add(string(raw), asPoint, w.at)
	}
}

// unquote returns a string's text, which is good until the next read.
func (w *walker) unquote(raw []byte) []byte {
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1]
	}
	w.text, _ = jsontext.AppendUnquote(w.text[:0], raw) // The decoder has checked it.
	return w.text
}

func (w *walker) array(c *column) error {
	_, _ = w.decoder.ReadToken() // It was peeked at.
	var elem *column
	if c != nil {
		elem = w.element(c)
	}
	w.lists++
	defer func() { w.lists-- }()
	var kinds kind
	for next := w.decoder.PeekKind(); next != ']'; next = w.decoder.PeekKind() {
		kinds |= kindOf(next)
		if err := w.value(elem, kindOf(next)); err != nil {
			return err
		}
	}
	if c != nil && c.want == nil && (bits.OnesCount8(uint8(kinds)) > 1 || w.lists > schema.MaxLists) {
		c.irregular = true
	}
	_, err := w.decoder.ReadToken()
	return err
}

func (w *walker) object(c *column) error {
	_, _ = w.decoder.ReadToken() // It was peeked at.
	w.objects++
	serial := w.objects
	for i := 0; w.decoder.PeekKind() != '}'; i++ {
		raw, err := w.decoder.ReadValue()
		if err != nil {
			return err
		}
		var f *column
		if c != nil && !c.irregular {
			if f, err = w.member(c, w.unquote(raw), i, serial); err != nil {
				return err
			}
		}
		if err := w.value(f, kindOf(w.decoder.PeekKind())); err != nil {
			return err
		}
	}
	_, err := w.decoder.ReadToken()
	return err
}

// member returns the column for the key at position i of an object, or nil if
// the object turns out to be no struct.
func (w *walker) member(c *column, key []byte, i int, serial int64) (f *column, err error) {
	s := w.at.source
	if c.key != nil {
		c.key.values.add(string(key), w.plainText(), w.at)
		return c.elem, nil
	}
	if i < len(c.fields) && c.fields[i].last.source == s && c.fields[i].last.key == string(key) {
		f = c.fields[i] // Most records have the same keys in the same order.
	} else if f = c.byName[schema.Fold(string(key))]; f == nil {
		nameless := len(key) == 0 || bytes.IndexByte(key, 0) >= 0
		switch {
		case c.want == nil && c != w.root && (nameless || len(c.fields) >= mostFields || w.columns >= mostColumns):
			c.irregular, c.fields, c.byName = true, nil, map[string]*column{}
			return nil, nil
		case nameless:
			return nil, fmt.Errorf("%w: the key %q cannot name a column", ErrMalformed, key)
		case len(c.fields) >= mostColumns:
			return nil, fmt.Errorf("%w: the rows have more than %d different keys", ErrMalformed, mostColumns)
		}
		if f, err = w.field(c, string(key)); err != nil {
			return nil, err
		}
	}
	if f.last.source != s {
		f.last.source, f.last.key, f.last.object = s, string(key), 0
		if f.last.key != f.name {
			f.spellings[s] = f.last.key
		}
	}
	if f.last.object == serial || f.last.key != string(key) {
		return nil, fmt.Errorf("%w: %q and %q%s; names match without regard to case",
			schema.ErrDuplicate, f.last.key, key, c.inside())
	}
	f.last.object = serial
	return f, nil
}
