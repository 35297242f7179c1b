package delta

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/table"
)

// VacuumOptions say what to delete. The zero value goes by the table's delays.
type VacuumOptions struct {
	// Retain, if set, is how long replaced files are kept, whatever replaced them.
	Retain *time.Duration
	// DryRun reports what would be deleted, and writes nothing.
	DryRun bool
}

// A VacuumReport says what Vacuum did.
type VacuumReport struct {
	Deleted []string // names, as table.File has them
	Bytes   int64    // their size
	Kept    int      // replaced files that are within their delay
	Held    int      // files that were due, but that a query or a commit holds
}

// A spareFile is a data file on disk that is not live.
type spareFile struct {
	name      string
	tombstone *remove // nil if the log does not have it as replaced
	signed    bool    // a commit to this table put it there
}

// Vacuum deletes the files that were replaced longer ago than their delay, and
// those of commits that never happened. It deletes no file that is live, pinned
// or being committed, and none that Silt cannot account for. It does Tidy's work too.
func (l *Log) Vacuum(ctx context.Context, opts VacuumOptions) (*VacuumReport, error) {
	var m *meta
	err := l.view(ctx, func(st *state) error {
		m = st.meta
		return st.protocol.writable()
	})
	if err != nil {
		return nil, err
	}
	files, idle, err := l.survey(ctx)
	if err != nil {
		return nil, err
	}
	report := &VacuumReport{}
	now := l.opts.Now()
	files = slices.DeleteFunc(files, func(f spareFile) bool {
		if f.tombstone == nil {
			return !f.signed
		}
		due := l.isDue(f, m, opts.Retain, now)
		if !due {
			report.Kept++
		}
		return !due
	})
	if err := l.purge(ctx, files, opts.DryRun, report); err != nil || opts.DryRun {
		return report, err
	}
	// Until the next checkpoint, every reader would still load their tombstones.
	if int64(len(report.Deleted)) >= m.checkpointInterval() {
		if err = l.checkpoint(ctx); errors.Is(err, fs.ErrExist) { // A checkpoint never changes, so it takes a new version.
			if err = l.commit(ctx, &draft{Change: &table.Change{Op: "VACUUM END"}, always: true}); err == nil {
				err = l.Checkpoint(ctx)
			}
		}
	}
	err = errors.Join(err, l.Tidy(ctx))
	if m.own() {
		l.removeEmpty(ctx, idle)
	}
	return report, err
}

func (l *Log) isDue(f spareFile, m *meta, retain *time.Duration, now time.Time) bool {
	delay, brief := m.vacuumDelays()
	if retain != nil {
		delay = *retain
	} else if f.tombstone.Tags[tagBrief] != "" {
		delay = brief
	}
	// No delay means now, even by a clock that has been set back. A tombstone
	// without a time has expired, as it has for other engines.
	return delay == 0 || now.Sub(time.UnixMilli(f.tombstone.DeletionTimestamp)) >= delay
}

// purge deletes those of files that nobody holds, and that are still not live.
func (l *Log) purge(ctx context.Context, files []spareFile, dryRun bool, report *VacuumReport) error {
	if len(files) == 0 {
		return nil
	}
	// Whoever shares this lock has more files than can be pinned one by one.
	lock, err := storage.TryLock(l.fsys, l.abs(logDir), storage.Exclusive)
	if errors.Is(err, storage.ErrLocked) {
		report.Held = len(files)
		return nil
	} else if err != nil {
		return err
	}
	defer lock.Unlock()
	if files, err = l.abandoned(ctx, files, report); err != nil {
		return err
	}
	for _, f := range files {
		info, err := l.fsys.Stat(l.abs(f.name))
		if err == nil && !dryRun {
			err = storage.RemoveUnpinned(l.fsys, l.abs(f.name))
		}
		switch {
		case err == nil:
			report.Deleted, report.Bytes = append(report.Deleted, f.name), report.Bytes+info.Size()
		case errors.Is(err, storage.ErrLocked):
			report.Held++
		case !errors.Is(err, fs.ErrNotExist):
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}

// abandoned returns those of files that can never be live. A commit pins its
// files until its entry is written, so the order matters: first a file is seen
// unpinned, and then the log is read.
func (l *Log) abandoned(ctx context.Context, files []spareFile, report *VacuumReport) ([]spareFile, error) {
	var free []spareFile
	for _, f := range files {
		lock, err := storage.TryLock(l.fsys, l.abs(f.name), storage.Exclusive)
		lock.Unlock()
		switch {
		case err == nil:
			free = append(free, f)
		case errors.Is(err, storage.ErrLocked):
			report.Held++
		case !errors.Is(err, fs.ErrNotExist):
			return nil, err
		}
	}
	// A file may seem uncommitted only because its entry lies beyond a gap.
	if slices.ContainsFunc(free, func(f spareFile) bool { return f.tombstone == nil }) {
		if err := l.checkWhole(ctx); err != nil {
			return nil, err
		}
	}
	var at anchor
	err := l.view(ctx, func(st *state) error {
		at = st.anchor
		free = slices.DeleteFunc(free, func(f spareFile) bool {
			now := st.tombstones[f.name]
			replacedSince := now != nil && (f.tombstone == nil || now.DeletionTimestamp != f.tombstone.DeletionTimestamp)
			return st.files[f.name] != nil || replacedSince
		})
		return nil
	})
	if err != nil {
		return nil, err
	}
	// Power loss must not bring back a version whose files are gone.
	return free, l.secure(ctx, at)
}

// survey walks the table, following no link. It returns the data files that are
// not live, and the directories that have no live file, deepest first.
func (l *Log) survey(ctx context.Context) (files []spareFile, idle []string, err error) {
	var names, dirs []string
	var walk func(dir string) error
	walk = func(dir string) error {
		entries, err := l.fsys.ReadDir(l.abs(dir))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for _, e := range entries {
			if name := path.Join(dir, e.Name()); !e.IsDir() {
				names = append(names, name)
			} else if !isHidden(name) {
				if err := walk(name); err != nil {
					return err
				}
				dirs = append(dirs, name)
			}
		}
		return ctx.Err()
	}
	if err := walk("."); err != nil {
		return nil, nil, err
	}
	err = l.view(ctx, func(st *state) error {
		for _, name := range names {
			isData := strings.HasSuffix(name, ".parquet") && !isHidden(name)
			if tombstone := st.tombstones[name]; tombstone != nil || isData && st.files[name] == nil {
				files = append(files, spareFile{name, tombstone, isSigned(st.meta.ID, name)})
			}
		}
		idle = slices.DeleteFunc(dirs, func(dir string) bool { return st.dirs[dir] != nil })
		return nil
	})
	return files, idle, err
}

func isHidden(name string) bool {
	base := path.Base(name)
	return base[0] == '.' || base[0] == '_' && !strings.Contains(base, "=")
}

// removeEmpty removes the partitions' directories that hold a manifest at most.
// One that gains a file meanwhile stays, and Tidy restores its manifest.
func (l *Log) removeEmpty(ctx context.Context, dirs []string) {
	for _, dir := range dirs {
		if !strings.HasPrefix(dir, "data/") {
			continue
		}
		entries, err := l.fsys.ReadDir(l.abs(dir))
		if err == nil && len(entries) == 1 && entries[0].Name() == manifestName {
			err, entries = l.objects.Delete(ctx, path.Join(dir, manifestName)), nil
		}
		if err == nil && len(entries) == 0 {
			_ = l.fsys.Remove(l.abs(dir))
		}
	}
}
