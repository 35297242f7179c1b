package folder

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/table"
)

// ErrConverted means that the folder has become a Delta table since it was
// opened. Nothing was done: open it again.
var ErrConverted = errors.New("the folder has become a Delta table")

const deltaLog = "_delta_log"

// IsDelta reports whether dir is a Delta table. An empty log, as a conversion
// that crashed leaves, does not make it one.
func IsDelta(fsys storage.FS, dir string) bool {
	log, err := storage.Open(fsys, filepath.Join(dir, deltaLog))
	if err != nil {
		return errors.Is(err, fs.ErrPermission) && storage.IsDir(fsys, filepath.Join(dir, deltaLog))
	}
	_ = log.Close()
	return hasEntry(fsys, filepath.Join(dir, deltaLog), func(name string) bool { return name[0] >= '0' && name[0] <= '9' })
}

// A tracker is a system that keeps its own list of a table's files. To merge
// them would break the table, and to read them all would miscount.
type tracker struct {
	marker, table string
	owns          func(fsys storage.FS, dir string) bool // nil if the marker is enough
}

var trackers = []tracker{
	{deltaLog, "a Delta table", IsDelta},
	{"_spark_metadata", "the output of a Spark stream", nil},
	{".hoodie", "a Hudi table", nil},
	{"metadata", "an Iceberg table", func(fsys storage.FS, dir string) bool {
		return hasEntry(fsys, filepath.Join(dir, "metadata"), func(name string) bool { return strings.Contains(name, ".metadata.json") })
	}},
}

func hasEntry(fsys storage.FS, dir string, match func(name string) bool) bool {
	entries, _ := fsys.ReadDir(dir)
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return match(e.Name()) })
}

// checkUntracked refuses dir if it holds a tracker's marker.
func checkUntracked(fsys storage.FS, dir string, holds func(name string) bool) error {
	for _, t := range trackers {
		if holds(t.marker) && (t.owns == nil || t.owns(fsys, dir)) {
			return fmt.Errorf("%w: %s marks %s, whose files cannot be treated as a plain folder",
				table.ErrUnsupported, filepath.Join(dir, t.marker), t.table)
		}
	}
	return nil
}

// checkAncestors refuses a path that is in or under a tracked table.
func (l *Log) checkAncestors() error {
	dir := l.path
	for !storage.IsDir(l.fsys, dir) && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
	}
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	for {
		holds := func(name string) bool { return storage.IsDir(l.fsys, filepath.Join(dir, name)) }
		if err := checkUntracked(l.fsys, dir, holds); err != nil || dir == filepath.Dir(dir) {
			return err
		}
		dir = filepath.Dir(dir)
	}
}
