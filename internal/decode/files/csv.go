package files

import (
	"bufio"
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"
	"golang.org/x/sync/errgroup"

	"github.com/siltdb/silt/internal/duck"
	"github.com/siltdb/silt/internal/schema"
	"github.com/siltdb/silt/internal/storage"
)

// surveyCSV stages a file's cells as text, and shows them to their columns.
func (j *job) surveyCSV(ctx context.Context, s *source) error {
	// Whole lines, through DuckDB so that it alone decodes text.
	lines, err := j.texts(ctx, fmt.Sprintf("SELECT coalesce(line, '') FROM %s LIMIT %d", j.readCSV(s, j.Skip,
		"columns = {line: 'VARCHAR'}, header = false, delim = '\x1c\x1d\x1e\x1f', quote = '', escape = '', strict_mode = false"),
		headLines))
	if err != nil {
		return csvError(s, err)
	}
	s.layout = findLayout(lines, j.Options, j.isData)
	if s.layout.first == nil {
		if len(lines) == headLines {
			return fmt.Errorf("%s: %w: its first %d lines are blank; --skip passes over them", s.name, ErrMalformed, headLines)
		}
		return nil
	}
	columns, err := j.headerColumns(s)
	if err != nil {
		return fmt.Errorf("%s: %w", s.at(int64(s.layout.skip+1)), err)
	}
	s.line = func(row int64) (line int64) {
		_ = j.scanCSV(ctx, s, func(_ []string, at int64, _ error) bool {
			if row--; row < 0 {
				line = at
			}
			return row >= 0
		})
		return line
	}
	rowBytes := int64(len(strings.Join(lines, "\n")) / len(lines))
	if err := j.stageCSV(ctx, s, columns, rowBytes); err != nil {
		return err
	}
	return j.surveyCells(ctx, s, columns)
}

func (j *job) readCSV(s *source, skip int, options string) string {
	return fmt.Sprintf("read_csv(%s, auto_detect = false, hive_partitioning = false, compression = 'none', encoding = %s, skip = %d, %s)",
		duck.File(s.path), duck.String(cmp.Or(j.Encoding, "utf-8")), skip, options)
}

// isData reports whether a row has a number or a date in it, as headers seldom do.
func (j *job) isData(cells []string) bool {
	return slices.ContainsFunc(cells, func(cell string) bool {
		var p profile
		p.start(j.calendar, nil, "")
		p.add(cell, asAnything, place{})
		return p.typed > 0
	})
}

func (j *job) headerColumns(s *source) ([]*column, error) {
	l := s.layout
	if l.title != "" {
		j.warn("%s: the header is taken to be line %d, below %s; --skip says otherwise", s.name, l.skip+1, quote(l.title))
	} else if !j.NoHeader && j.isData(l.first) {
		j.warn("%s: the header looks like data; if it is, pass --no-header or --skip", s.at(int64(l.skip+1)))
	}
	columns := make([]*column, len(l.first))
	for i, cell := range l.first {
		name := strings.TrimSpace(cell)
		unnamed := name == "" || j.NoHeader
		if unnamed {
			name = "column" + strconv.Itoa(i+1)
		}
		c, err := j.field(j.root, name)
		if err != nil {
			return nil, err
		}
		if k := slices.Index(columns, c); k >= 0 {
			return nil, fmt.Errorf("%w: %q and %q; names match without regard to case, and if this line is not the header, pass --skip or --no-header",
				schema.ErrDuplicate, l.first[k], cell)
		}
		columns[i], c.unnamed = c, unnamed
	}
	return columns, nil
}

func (j *job) stageCSV(ctx context.Context, s *source, columns []*column, rowBytes int64) error {
	var declared, selected, filled, nulls []string
	for _, text := range j.Null {
		nulls = append(nulls, duck.String(text))
	}
	for i, c := range columns {
		cell := "c" + strconv.Itoa(i)
		declared = append(declared, cell+": 'VARCHAR'")
		filled = append(filled, "ltrim("+cell+", ' ') <> ''")
		if len(nulls) > 0 {
			cell = fmt.Sprintf("CASE WHEN trim(%s) NOT IN (%s) THEN %[1]s END", cell, strings.Join(nulls, ", "))
		}
		selected = append(selected, cell+" AS "+duck.Ident(c.name))
	}
	delimiter := string(s.layout.delimiter)
	if s.layout.spaced {
		delimiter += " "
	}
	stage := func(strict bool) (int64, error) {
		from := j.readCSV(s, s.layout.skip, fmt.Sprintf(
			`columns = {%s}, header = %t, delim = %s, quote = '"', escape = '"', strict_mode = %t, ignore_errors = %t`,
			strings.Join(declared, ", "), !j.NoHeader, duck.String(delimiter), strict, !strict))
		return j.stage(ctx, s, fmt.Sprintf("SELECT %s FROM %s WHERE %s",
			strings.Join(selected, ", "), from, strings.Join(filled, " OR ")), rowBytes)
	}
	var refusal error
	if s.rows, refusal = stage(true); refusal == nil {
		return nil
	}
	if refusal = csvError(s, refusal); !errors.Is(refusal, ErrMalformed) {
		return refusal
	}
	// Strictness also refuses lines of spaces and mixed line ends, and without it
	// DuckDB drops cells and rows. So it is lifted only for a file whose rows are
	// sound, and they must all arrive.
	sound, err := j.checkCSV(ctx, s)
	if err != nil {
		return err
	}
	if s.rows, err = stage(false); err != nil {
		return csvError(s, err)
	}
	if s.rows != sound || sound == 0 {
		return refusal
	}
	return nil
}

// checkCSV counts the rows, or reports a bad one by its line. DuckDB's own line
// numbers leave out the line breaks inside quotes.
func (j *job) checkCSV(ctx context.Context, s *source) (rows int64, bad error) {
	width := len(s.layout.first)
	err := j.scanCSV(ctx, s, func(cells []string, line int64, err error) bool {
		rows++
		switch {
		case errors.Is(err, csv.ErrBareQuote): // DuckDB takes these, so a later fault is the likelier cause.
			if bad == nil {
				bad = fmt.Errorf("%s: %w: %w", s.at(line), ErrMalformed, csv.ErrBareQuote)
			}
		case err != nil:
			bad = fmt.Errorf(`%s: %w: a quote is not closed, or one inside a cell is not doubled ("")`, s.at(line), ErrMalformed)
			return false
		case len(cells) < width || countFilled(cells[width:]) > 0:
			bad = fmt.Errorf("%s: %w: expected %d cells, as on line %d, and found %d: %s; "+
				"mend the row, or pass --delimiter if it is not %q, or --skip if the table starts further down",
				s.at(line), ErrMalformed, width, s.layout.skip+1, len(cells),
				quote(strings.Join(cells, string(s.layout.delimiter))), s.layout.delimiter)
			return false
		}
		return true
	})
	return rows, cmp.Or(err, bad)
}

// scanCSV visits the rows that are not blank, with their lines, while visit
// returns true. It finds none in UTF-16, whose bytes it cannot split.
func (j *job) scanCSV(ctx context.Context, s *source, visit func(cells []string, line int64, err error) bool) error {
	if strings.EqualFold(j.Encoding, "utf-16") {
		return nil
	}
	f, err := storage.Open(j.fsys, s.path)
	if err != nil {
		return err
	}
	defer f.Close()
	r := bufio.NewReader(interruptible{ctx, f})
	if startsWith(r, byteOrderMark) {
		_, _ = r.Discard(len(byteOrderMark))
	}
	for range s.layout.skip {
		_, _ = r.ReadString('\n') // An error comes again below.
	}
	// Without a limit on each row, an open quote would take in the rest of the file.
	const mostRowBytes = 16 << 20
	limited := &io.LimitedReader{R: r}
	records := newCSVReader(limited, s.layout.delimiter, s.layout.spaced)
	records.ReuseRecord = true
	for header := !j.NoHeader; ; header = false {
		limited.N = mostRowBytes
		cells, err := records.Read()
		var line int
		var syntax *csv.ParseError
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.As(err, &syntax):
			line = syntax.StartLine
		case err != nil:
			return err
		case countFilled(cells) == 0:
			continue
		default:
			line, _ = records.FieldPos(0)
		}
		if !header && !visit(cells, int64(s.layout.skip+line), err) {
			return nil
		}
	}
}

var (
	csvErrorLine  = regexp.MustCompile(`CSV Error on Line: (\d+)`)
	csvErrorCause = regexp.MustCompile(`(?m)^(Expected Number of Columns|Value with unterminated quote|Maximum line size).*`)
)

// csvError rewords an error of DuckDB's, whose advice is about options that our
// users cannot set.
func csvError(s *source, err error) error {
	text, ok := strings.CutPrefix(err.Error(), "Invalid Input Error: ")
	if !ok {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	where := s.name
	if m := csvErrorLine.FindStringSubmatch(text); m != nil {
		where += ", line " + m[1]
	}
	first, _, _ := strings.Cut(text, "\n")
	const encodings = "--encoding takes utf-8, utf-16 or latin-1"
	switch {
	case strings.Contains(first, "does not support the encoding"):
		return fmt.Errorf("%w: %s", ErrOption, encodings)
	case strings.Contains(text, "Invalid unicode") || strings.Contains(first, "encod"):
		return fmt.Errorf("%s: %w: the text is in another encoding; %s", where, ErrMalformed, encodings)
	}
	return fmt.Errorf("%s: %w: %s", where, ErrMalformed, cmp.Or(csvErrorCause.FindString(text), first))
}

// surveyCells reads each staged column until there is no more to learn from it.
func (j *job) surveyCells(ctx context.Context, s *source, columns []*column) error {
	f, err := openParquet(j.fsys, s.parquet, false)
	if err != nil {
		return err
	}
	defer f.close()
	allowed := asAnything
	if s.layout.delimiter == ',' {
		allowed |= preferPoint
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers())
	for i, c := range columns {
		group.Go(func() error {
			at := place{source: s}
			for rec, err := range f.records(ctx, []int{i}) {
				if err != nil {
					return err
				}
				cells := rec.Column(0).(*array.String)
				for k := 0; k < cells.Len() && !c.values.exhausted(); k++ {
					if cells.IsValid(k) {
						c.kinds |= kindText
						c.values.add(cells.Value(k), allowed, place{s, at.row + int64(k)})
					}
				}
				if at.row += rec.NumRows(); c.values.exhausted() {
					break
				}
			}
			return nil
		})
	}
	return group.Wait()
}
