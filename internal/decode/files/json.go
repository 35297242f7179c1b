package files

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/siltdb/silt/internal/duck"
	"github.com/siltdb/silt/internal/storage"
)

// mostRecordBytes is DuckDB's limit on one JSON record.
const mostRecordBytes = 16 << 20

// surveyJSON shows every value of a file to its column. DuckDB's own look at a
// whole file takes several times as long, and hides which numbers a float rounds.
func (j *job) surveyJSON(ctx context.Context, s *source) error {
	if j.Encoding != "" && !strings.EqualFold(j.Encoding, "utf-8") {
		return fmt.Errorf("%w: --encoding is for CSV, and %s is JSON, which is always UTF-8", ErrOption, s.name)
	}
	s.line = func(row int64) (line int64) {
		_ = j.scanJSON(ctx, s, func(d *jsontext.Decoder) error {
			if row--; row >= 0 {
				return d.SkipValue()
			}
			_, _ = d.ReadToken()
			line = j.lineAt(s, d.InputOffset())
			return io.EOF
		})
		return line
	}
	w := walker{job: j, at: place{source: s}}
	err := j.scanJSON(ctx, s, func(d *jsontext.Decoder) error {
		w.decoder, w.at.row = d, s.rows
		s.rows++
		return w.record()
	})
	if w.rounded.source != nil {
		j.warn("%s has more digits than a Float64 holds, and is rounded; a JSON string would keep them all", w.rounded)
	}
	return err
}

// scanJSON calls visit before each record of an array, or of a series of objects.
// It notes which of them the file is, and adds the line to an error.
func (j *job) scanJSON(ctx context.Context, s *source, visit func(*jsontext.Decoder) error) error {
	f, err := storage.Open(j.fsys, s.path)
	if err != nil {
		return err
	}
	defer f.Close()
	lines := &lineCounter{Reader: bufio.NewReaderSize(interruptible{ctx, f}, 1<<16)}
	d := jsontext.NewDecoder(lines, jsontext.AllowDuplicateNames(true)) // The walker finds them sooner.
	framing, err := visitRecords(d, lines, visit)
	var syntax *jsontext.SyntacticError
	switch {
	case err == nil:
		s.framing = framing
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, io.EOF):
		return nil
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%s: %w: the JSON is cut short", s.at(j.lineAt(s, d.InputOffset())), ErrMalformed)
	case errors.As(err, &syntax):
		return fmt.Errorf("%s: %w: not valid JSON: %w", s.at(j.lineAt(s, syntax.ByteOffset)), ErrMalformed, syntax.Err)
	}
	return fmt.Errorf("%s: %w", s.at(j.lineAt(s, d.InputOffset())), err)
}

func visitRecords(d *jsontext.Decoder, lines *lineCounter, visit func(*jsontext.Decoder) error) (framing string, err error) {
	framing = "newline_delimited" // The only one that DuckDB parses on all cores.
	if d.PeekKind() == '[' {
		framing = "array"
		_, _ = d.ReadToken()
	}
	var lastLine int64
	for kind := d.PeekKind(); kind != ']' && kind != 0; kind = d.PeekKind() {
		start := d.InputOffset()
		first := lines.before(bytes.TrimLeft(d.UnreadBuffer(), " \t\r\n"))
		if err := visit(d); err != nil {
			return "", err
		}
		if d.InputOffset()-start > mostRecordBytes {
			return "", fmt.Errorf("%w: a record is over %d MiB; the file must be an array of rows, or hold one row after another",
				ErrMalformed, mostRecordBytes>>20)
		}
		if framing == "newline_delimited" && (first == lastLine || first != lines.before(d.UnreadBuffer())) {
			framing = "unstructured"
		}
		lastLine = first
	}
	if framing == "array" {
		if _, err := d.ReadToken(); err != nil {
			return "", err
		}
	}
	if _, err = d.ReadToken(); err == nil {
		return "", fmt.Errorf("%w: there is more after the array of rows", ErrMalformed)
	} else if errors.Is(err, io.EOF) {
		err = nil
	}
	return framing, err
}

// A lineCounter counts the line ends in what is read through it.
type lineCounter struct {
	io.Reader
	ends int64
}

func (c *lineCounter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p[:min(len(p), 2048)]) // Little, because before counts it again for each record.
	c.ends += int64(bytes.Count(p[:n], []byte{'\n'}))
	return n, err
}

// before returns the line on which unread begins, given the last bytes that were read.
func (c *lineCounter) before(unread []byte) int64 {
	return 1 + c.ends - int64(bytes.Count(unread, []byte{'\n'}))
}

// lineAt returns the line that a byte is on.
func (j *job) lineAt(s *source, offset int64) int64 {
	f, err := storage.Open(j.fsys, s.path)
	if err != nil {
		return 0
	}
	defer f.Close()
	lines := &lineCounter{Reader: bufio.NewReader(f)}
	_, _ = io.CopyN(io.Discard, lines, offset)
	return lines.ends + 1
}

// stageJSON has DuckDB parse a file into the shape that was settled.
func (j *job) stageJSON(ctx context.Context, s *source) error {
	if s.rows == 0 || j.root.settled == nil {
		return nil
	}
	var columns []string
	for _, c := range j.root.kept() {
		columns = append(columns, duck.String(c.spelling(s))+": "+duck.String(c.stagedType(s)))
	}
	rows, err := j.stage(ctx, s, fmt.Sprintf(
		"FROM read_json(%s, format = '%s', records = true, columns = {%s}, hive_partitioning = false, compression = 'uncompressed')",
		duck.File(s.path), s.framing, strings.Join(columns, ", ")), s.size/s.rows)
	if err == nil && rows != s.rows {
		err = fmt.Errorf("it had %d rows and then %d, so it may still be being written", s.rows, rows)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return nil
}

// stagedType is the type in which DuckDB hands over a column's JSON values: text,
// unless the survey has shown that its cast is exact.
func (c *column) stagedType(s *source) string {
	switch id := c.settled.ID(); {
	case id == arrow.STRUCT:
		var fields []string
		for _, f := range c.kept() {
			fields = append(fields, duck.Ident(f.spelling(s))+" "+f.stagedType(s))
		}
		return "STRUCT(" + strings.Join(fields, ", ") + ")"
	case id == arrow.LIST:
		return c.elem.stagedType(s) + "[]"
	case id == arrow.MAP:
		return "MAP(VARCHAR, " + c.elem.stagedType(s) + ")"
	case c.want == nil && c.isJSONText():
		return "JSON"
	case id == arrow.BOOL && c.kinds == kindBool:
		return "BOOLEAN"
	case id == arrow.INT64 && c.kinds == kindNumber && arrow.TypeEqual(c.values.numbers[point].narrowest(), c.settled):
		return "BIGINT"
	case id == arrow.FLOAT64 && c.kinds == kindNumber && !c.values.numbers[point].inexact:
		return "DOUBLE"
	}
	return "VARCHAR"
}
