package events

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-faster/jx"
)

// JSON adds the events in a body: objects, or arrays of objects, one after the
// other. That covers a single object, an array and JSON lines. The body is not
// needed once JSON returns.
func (r *Rows) JSON(body []byte) error {
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	// The tokenizer lets the first of these through, and replaces the second.
	if at := invalidUTF8(body); at >= 0 {
		r.fail(malformed(body, at, "invalid UTF-8"))
	} else if at := loneSurrogate(body); at >= 0 {
		r.fail(malformed(body, at, fmt.Sprintf("%s is half of a surrogate pair, and no character", body[at:at+6])))
	}
	d := jx.DecodeBytes(body)
	for r.err == nil {
		var err error
		switch d.Next() {
		case jx.Array:
			err = r.jsonElements(d)
		case jx.Invalid:
			if err = d.Skip(); errors.Is(err, io.EOF) {
				return nil
			}
		default:
			err = r.jsonValue(d)
		}
		if err != nil && r.err == nil {
			r.fail(explain(body, err))
		}
	}
	return r.err
}

func (r *Rows) jsonValue(d *jx.Decoder) (err error) {
	var text []byte
	switch d.Next() {
	case jx.String:
		if text, err = d.StrBytes(); err == nil {
			r.ValidString(text)
		}
	case jx.Number:
		if text, err = d.Raw(); err == nil {
			r.number(text)
		}
	case jx.Bool:
		var v bool
		if v, err = d.Bool(); err == nil {
			r.Bool(v)
		}
	case jx.Object:
		r.Object()
		err = r.jsonMembers(d)
		r.End()
	case jx.Array:
		r.Array()
		err = r.jsonElements(d)
		r.End()
	default:
		if err = d.Null(); err == nil {
			r.Null()
		}
	}
	return err
}

func (r *Rows) jsonMembers(d *jx.Decoder) error {
	members, err := d.ObjIter()
	for err == nil && r.err == nil && members.Next() {
		r.Key(members.Key())
		err = r.jsonValue(d)
	}
	if err != nil {
		return err
	}
	return members.Err()
}

func (r *Rows) jsonElements(d *jx.Decoder) error {
	elements, err := d.ArrIter()
	for err == nil && r.err == nil && elements.Next() {
		err = r.jsonValue(d)
	}
	if err != nil {
		return err
	}
	return elements.Err()
}

func invalidUTF8(body []byte) int {
	if utf8.Valid(body) {
		return -1
	}
	for at := 0; ; {
		c, size := utf8.DecodeRune(body[at:])
		if c == utf8.RuneError && size == 1 {
			return at
		}
		at += size
	}
}

// loneSurrogate finds a \u escape that is only half of a character.
func loneSurrogate(body []byte) int {
	for at := 0; at < len(body); at += 2 {
		skip := bytes.IndexByte(body[at:], '\\')
		if skip < 0 {
			break
		}
		at += skip
		if first := escaped(body[at:]); utf16.IsSurrogate(first) {
			if utf16.DecodeRune(first, escaped(body[at+6:])) == utf8.RuneError {
				return at
			}
			at += 6
		}
	}
	return -1
}

// escaped returns what a \u escape at the start of text stands for, or 0.
func escaped(text []byte) rune {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0
	}
	n, _ := strconv.ParseUint(string(text[2:6]), 16, 16)
	return rune(n)
}

// explain reads a bad body again with the standard library, which is slow but
// says where the fault is.
func explain(body []byte, cause error) error {
	d := json.NewDecoder(bytes.NewReader(body))
	var value json.RawMessage
	start := 0
	for d.Decode(&value) == nil {
		start = int(d.InputOffset())
	}
	start = len(body) - len(bytes.TrimLeft(body[start:], " \t\r\n"))
	fault, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(bytes.TrimRight(body[start:], " \t\r\n"), &value))
	if !ok || start == len(body) {
		return fmt.Errorf("%w: JSON: %w", ErrMalformed, cause)
	}
	at, what := start+int(fault.Offset)-1, fault.Error()
	if line := lineOf(body, start); line != lineOf(body, at) {
		what += fmt.Sprintf(", in the value that begins on line %d", line)
	}
	return malformed(body, at, what)
}

func malformed(body []byte, at int, what string) error {
	column := at - bytes.LastIndexByte(body[:at], '\n')
	return fmt.Errorf("%w: JSON, line %d, byte %d: %s", ErrMalformed, lineOf(body, at), column, what)
}

func lineOf(body []byte, at int) int { return 1 + bytes.Count(body[:at], []byte{'\n'}) }
