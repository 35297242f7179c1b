package query

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/siltdb/silt/internal/duck"
	"github.com/siltdb/silt/internal/statement"
)

// Values are a small table that Go has made.
type Values struct {
	Columns string // names and flat types, as in "name VARCHAR, rows BIGINT"
	rows    [][]any
}

// Count is the result of a statement that wrote n rows.
func Count(n int64) *Values { return &Values{"count BIGINT", [][]any{{n}}} }

// Add adds a row of strings, numbers, booleans, times and nils.
func (v *Values) Add(row ...any) { v.rows = append(v.rows, row) }

// sql passes the rows as one literal, which is parsed far sooner than many.
func (v *Values) sql() string {
	data, _ := json.Marshal(v.rows) // The types that Add takes cannot fail.
	var columns []string
	for i, column := range strings.Split(v.Columns, ",") {
		words := strings.Fields(column)
		columns = append(columns, fmt.Sprintf("CAST(r[%d] AS %s) AS %s", i+1, words[1], duck.Ident(words[0])))
	}
	return fmt.Sprintf(`SELECT %s FROM (SELECT unnest(from_json(%s, '[["VARCHAR"]]')) AS r)`,
		strings.Join(columns, ", "), duck.String(string(data)))
}

// Values returns v as a result.
func (s *Session) Values(ctx context.Context, v *Values) (*Rows, error) {
	if err := s.store(ctx, statement.Own(v.sql())); err != nil {
		return nil, err
	}
	return s.rows(), nil
}
