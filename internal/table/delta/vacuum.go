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

// A spareFile is a stored data file that is not live.
type spareFile struct {
	name      string
	tombstone *remove        // nil if the log does not have it as replaced
	signed    bool           // a commit to this table put it there
	object    storage.Object // known only in a bucket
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
	if len(files) > 0 {
		err = l.shelf.purge(ctx, files, opts.DryRun, report)
	}
	if err != nil || opts.DryRun {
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
		l.shelf.removeEmpty(ctx, idle)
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

// abandoned returns those of files, which no commit may still be about to add,
// that can never be live.
func (l *Log) abandoned(ctx context.Context, free []spareFile) ([]spareFile, error) {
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

// survey returns the data files that are not live, and the directories that have
// no live file, deepest first.
func (l *Log) survey(ctx context.Context) (files []spareFile, idle []string, err error) {
	all, dirs, err := l.shelf.walk(ctx)
	if err != nil {
		return nil, nil, err
	}
	err = l.view(ctx, func(st *state) error {
		for _, f := range all {
			isData := strings.HasSuffix(f.name, ".parquet") && !isHidden(f.name)
			if f.tombstone = st.tombstones[f.name]; f.tombstone != nil || isData && st.files[f.name] == nil {
				f.signed = isSigned(st.meta.ID, f.name)
				files = append(files, f)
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
