package catalog

import (
	"context"
	"fmt"
)

// A Function belongs to a database. The catalog does not look into its definition.
type Function struct{ Name, Definition string }

// CreateFunction stores a function.
func (c *Catalog) CreateFunction(ctx context.Context, database string, f Function, replace bool) error {
	if err := checkName("function", f.Name); err != nil {
		return err
	}
	if storable(f.Definition) != f.Definition {
		return fmt.Errorf("function %q %w: it holds a NUL or is not UTF-8", f.Name, ErrInvalid)
	}
	return c.changeIn(ctx, database, func(tx querier, d Database) error {
		return affect(ctx, tx, about("function", f.Name, ErrExists), `INSERT INTO stored_function VALUES ($1, $2, $3, $4)
			ON CONFLICT (database_id, folded) DO UPDATE SET definition = excluded.definition WHERE $5`,
			d.ID, fold(f.Name), f.Name, f.Definition, replace)
	})
}

// DropFunction deletes a function.
func (c *Catalog) DropFunction(ctx context.Context, database, name string) error {
	return c.changeIn(ctx, database, func(tx querier, d Database) error {
		return affect(ctx, tx, about("function", name, ErrNotFound),
			`DELETE FROM stored_function WHERE database_id = $1 AND folded = $2`, d.ID, fold(name))
	})
}

// Functions lists a database's functions by name.
func (c *Catalog) Functions(ctx context.Context, database string) ([]Function, error) {
	return listIn(ctx, c.db, database, func(f *Function) []any { return []any{&f.Name, &f.Definition} },
		`SELECT name, definition FROM stored_function WHERE database_id = $1 ORDER BY folded`)
}
