package silt

import (
	"io"

	"github.com/siltdb/silt/internal/query"
)

// Rows are the result of a query. They hold on to no table: the result is
// complete, and DuckDB keeps it, on disk if it is large, until Close.
type Rows struct{ rows *query.Rows }

func newRows(rows *query.Rows, err error) (*Rows, error) {
	if err != nil {
		return nil, public(err)
	}
	return &Rows{rows}, nil
}

// Columns returns the columns' names.
func (r *Rows) Columns() []string { return r.rows.Columns() }

// Next moves to the next row. After the last, or an error, it closes the rows.
func (r *Rows) Next() bool { return r.rows.Next() }

// Scan copies the row's values, as [database/sql.Rows.Scan] does.
func (r *Rows) Scan(dest ...any) error { return r.rows.Scan(dest...) }

// Err returns what ended Next early.
func (r *Rows) Err() error { return r.rows.Err() }

// Close frees the result. It may be called again.
func (r *Rows) Close() error { return r.rows.Close() }

// A Format is a way to write rows out.
type Format string

// The formats.
const (
	FormatTable   Format = "table" // aligned, for people
	FormatCSV     Format = "csv"
	FormatJSON    Format = "json" // an array of objects
	FormatNDJSON  Format = "ndjson"
	FormatParquet Format = "parquet"
	FormatArrow   Format = "arrow" // an IPC stream
)

// Export writes all rows to w, in place of Next, and closes them.
func (r *Rows) Export(w io.Writer, format Format) error {
	return r.rows.Export(w, query.Format(format))
}
