package silt

import (
	"context"
	"fmt"
)

// TrinoStatements returns the SQL that registers the database's tables in a Trino
// catalog, which must use the Delta Lake connector. It needs [Options.Store].
func (db *DB) TrinoStatements(ctx context.Context, trinoCatalog string) ([]string, error) {
	if trinoCatalog == "" {
		return nil, fmt.Errorf("%w: the name of Trino's catalog is empty", ErrOption)
	}
	statements, err := db.engine.TrinoStatements(ctx, db.database, trinoCatalog)
	return statements, public(err)
}
