package delta

import (
	"context"

	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/table"
)

const opConvert table.Op = "CONVERT"

// An Adoption is the first version of a table whose files are in place already.
type Adoption struct {
	Definition *table.Definition
	// Files become live. Of each, only Name and Partition are looked at.
	Files []*table.File
	// Replaced names files that Vacuum is to delete, as it does a merge's inputs.
	Replaced []string
}

// Adopt creates a table at path in one commit, or fails with ErrExists.
func Adopt(ctx context.Context, fsys storage.FS, path string, a *Adoption) (*Log, error) {
	l, err := Open(fsys, path, Options{Create: a.Definition})
	if err != nil {
		return nil, err
	}
	d := &draft{Change: &table.Change{Op: "CREATE TABLE", Definition: a.Definition}, adopts: true, dead: a.Replaced}
	for _, file := range a.Files {
		f, err := l.inspect(l.abs(file.Name), file.Partition)
		if err != nil {
			return nil, err
		}
		// Whoever wrote it may not have, and the log is about to vouch for it.
		if err := storage.Sync(fsys, f.path); err != nil {
			return nil, err
		}
		f.name, d.Op = file.Name, opConvert
		d.files = append(d.files, f)
	}
	if err := l.commit(ctx, d); err != nil {
		return nil, err
	}
	l.opts.Create = nil // A table that is deleted stays so.
	return l, nil
}
