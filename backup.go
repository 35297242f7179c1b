package silt

import (
	"context"
	"fmt"
)

// A BackupReport says what Backup copied.
type BackupReport struct {
	Tables   int
	Attached []string // paths of attached tables, of which only the names were copied
}

// Backup copies the data directory, with all its databases and tokens, to dest,
// which must be missing or empty. The copy opens as it is. Writers go on
// meanwhile: each table is copied as it is at one moment, with every row that was
// acknowledged before the call, and without its past.
func (db *DB) Backup(ctx context.Context, dest string) (BackupReport, error) {
	if dest == "" {
		return BackupReport{}, fmt.Errorf("%w: the backup's directory is empty; expected a path", ErrOption)
	}
	report, err := db.engine.Backup(ctx, dest)
	if err != nil {
		return BackupReport{}, public(err)
	}
	return BackupReport(report), nil
}
