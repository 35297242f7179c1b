package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/siltdb/silt/internal/catalog"
	"github.com/siltdb/silt/internal/storage"
)

// A BackupReport says what Backup copied.
type BackupReport struct {
	Tables   int
	Attached []string // paths of the tables that it did not
}

// Backup copies the data directory to dest, which must be missing or empty,
// while writers go on. Each table is copied as it is at one moment, with all that
// was acknowledged before the call. The catalog gets its name last, so a backup
// that was cut short is never taken for a whole one.
func (e *Engine) Backup(ctx context.Context, dest string) (report BackupReport, err error) {
	c, err := e.catalogOf(ctx, "data directory", e.opts.Dir)
	if err != nil {
		return report, err
	}
	fsys := e.opts.FS
	if entries, err := fsys.ReadDir(dest); len(entries) > 0 {
		return report, fmt.Errorf("%s %w, and is not empty; back up to a new directory", dest, catalog.ErrExists)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return report, err
	}
	// Of two backups to one place, only one makes this, and may clean up.
	work := filepath.Join(dest, "unfinished")
	if err = storage.MkdirAll(fsys, dest); err == nil {
		err = fsys.Mkdir(work, 0o777)
	}
	if err != nil {
		return report, err
	}
	made := []string{work}
	defer func() {
		if err != nil {
			for _, path := range made {
				_ = storage.RemoveAll(fsys, path)
			}
		}
	}()
	entries, err := copyCatalog(ctx, c, filepath.Join(work, "catalog.db"))
	if err != nil {
		return report, err
	}
	for _, entry := range entries {
		if t := e.named(entry); t.owned() {
			made, report.Tables = append(made, filepath.Join(dest, entry.UUID)), report.Tables+1
			if err := e.copyTable(ctx, t, made[len(made)-1]); err != nil {
				return report, err
			}
		} else {
			report.Attached = append(report.Attached, t.path)
		}
	}
	made = append(made, filepath.Join(dest, "catalog.db"))
	if err := fsys.Rename(filepath.Join(work, "catalog.db"), made[len(made)-1]); err != nil {
		return report, err
	}
	return report, errors.Join(storage.Remove(fsys, work), storage.Sync(fsys, dest))
}

// copyCatalog returns the tables that the copy names. It forgets dropped ones,
// whose files stay behind.
func copyCatalog(ctx context.Context, from *catalog.Catalog, path string) (_ []catalog.Table, err error) {
	if err := from.Backup(ctx, path); err != nil {
		return nil, err
	}
	c, err := catalog.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	if err := c.ForgetStore(ctx); err != nil {
		return nil, err
	}
	for batch := (catalog.Expiry{Before: time.Now()}); ; {
		dropped, err := c.Expired(ctx, batch)
		if err != nil {
			return nil, err
		} else if len(dropped) == 0 {
			return c.AllTables(ctx)
		}
		for _, d := range dropped {
			if _, err := c.Purge(ctx, d, func(catalog.Table) error { return nil }); err != nil {
				return nil, err
			}
			batch.After = d.UUID
		}
	}
}

func (e *Engine) copyTable(ctx context.Context, t *target, dest string) error {
	if err := e.settle(ctx, t, all); err != nil {
		return err
	}
	log, err := e.openOwned(ctx, t.entry.UUID)
	if err == nil {
		_, err = log.CopyTo(ctx, dest)
	}
	return t.blame(err)
}
