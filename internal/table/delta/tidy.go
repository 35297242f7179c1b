package delta

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/siltdb/silt/internal/table"
)

// cleanEvery spaces out the search for old entries, which lists the whole log.
const cleanEvery = time.Hour

// Tidy implements table.Log. It sweeps dead scratch, restores the manifests and
// stream.json, writes an overdue checkpoint and deletes expired log entries.
// Data files are left to Vacuum, and a table that Silt can only read, alone.
func (l *Log) Tidy(ctx context.Context) error {
	var m *meta
	var version int64
	err := l.viewOrNone(ctx, func(st *state) error {
		if st.meta != nil && st.protocol.writable() == nil {
			m, version = st.meta, st.version
		}
		return nil
	})
	if err != nil {
		return err
	}
	err = l.shelf.sweep()
	if m == nil {
		return err
	}
	if last, _ := l.lastCheckpoint(ctx); version-max(last.Version, 0) >= m.checkpointInterval() {
		err = errors.Join(err, l.Checkpoint(ctx))
	}
	now := l.opts.Now()
	l.mu.Lock()
	due := now.Sub(l.cleaned) >= cleanEvery
	if due {
		l.cleaned = now
	}
	l.mu.Unlock()
	if due || !l.InBucket() { // There it takes a request for each partition.
		err = errors.Join(err, l.restoreViews(ctx))
	}
	if due && !m.is("delta.enableExpiredLogCleanup", "false") {
		err = errors.Join(err, l.cleanLog(ctx, m, now))
	}
	return err
}

// cleanLog deletes all before the version that was the newest when the log's
// retention began.
func (l *Log) cleanLog(ctx context.Context, m *meta, now time.Time) error {
	found, err := l.list(ctx)
	if err != nil {
		return err
	}
	if m.own() {
		if err := l.thinCheckpoints(ctx, found, now); err != nil {
			return err
		}
	}
	needed, err := l.versionAt(ctx, found, now.Add(-m.logRetention()))
	if errors.Is(err, ErrNoVersion) || errors.Is(err, ErrExpired) {
		return nil
	} else if err != nil {
		return err
	}
	if found.files[0].version >= needed {
		return nil
	}
	if i := slices.IndexFunc(found.checkpoints, func(c checkpoint) bool { return c.Version == needed }); i >= 0 {
		return l.cutLog(ctx, found, found.checkpoints[i])
	}
	// Waiting for a regular checkpoint would leave the bounds of deleted values in
	// the log of a quiet table for ever.
	st, err := l.replayListed(ctx, found, needed)
	if err != nil || st.version != needed || !st.meta.takesCheckpoints() || st.protocol.writable() != nil {
		return err
	}
	c, err := writeCheckpoint(ctx, l.objects, needed, l.moveTombstones(ctx, st.summary(), st.tombstones))
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return l.cutLog(ctx, found, c)
}

func (l *Log) cutLog(ctx context.Context, found *listing, at checkpoint) error {
	// The checkpoint is about to become the only record of what went before.
	actions, err := l.readCheckpoint(ctx, &at)
	if err != nil {
		return err
	}
	if err := l.objects.Sync(ctx, logDir); err != nil {
		return err
	}
	if last, ok := l.lastCheckpoint(ctx); !ok || last.Version < at.Version {
		at.Size = int64(len(actions))
		if err := pointAt(ctx, l.objects, at); err != nil {
			return err
		}
	}
	// Oldest first: anchors rely on it.
	for _, f := range found.files {
		if f.version >= at.Version {
			break
		}
		if err := errors.Join(ctx.Err(), l.objects.Delete(ctx, f.key)); err != nil {
			return err
		}
	}
	return nil
}

// thinCheckpoints keeps one checkpoint of each past hour. Each repeats all live
// files, so on a busy table they would far outweigh the entries.
func (l *Log) thinCheckpoints(ctx context.Context, found *listing, now time.Time) error {
	last, _ := l.lastCheckpoint(ctx)
	var kept []checkpoint
	var hour time.Time
	for i, c := range found.checkpoints {
		object, err := l.objects.Stat(ctx, c.keys()[0])
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		made := object.ModTime.Truncate(time.Hour)
		// One that follows a gap in the entries is the only way to its version.
		spare := c.Parts == 0 && c.Version < last.Version && len(kept) > 0 && made.Equal(hour) &&
			now.Sub(object.ModTime) > time.Hour && found.joins(found.checkpoints[i-1].Version, c.Version)
		if !spare {
			kept, hour = append(kept, c), made
		} else if err := l.objects.Delete(ctx, c.keys()[0]); err != nil {
			return err
		}
	}
	found.checkpoints = kept
	return nil
}

// strays lists the data files that are not live.
func (l *Log) strays(ctx context.Context) ([]table.Stray, error) {
	if err := l.checkWhole(ctx); err != nil {
		return nil, err
	}
	files, _, err := l.survey(ctx)
	var strays []table.Stray
	for _, f := range files {
		s := table.Stray{Name: f.name, Reason: "the log does not mention it"}
		if f.tombstone != nil {
			s.Reason, s.Accounted = "replaced, and kept until vacuum", true
		} else if f.signed {
			s.Reason, s.Accounted = "its commit has not happened", true
		}
		strays = append(strays, s)
	}
	return strays, err
}

// checkWhole lists the log, to find a gap that is too wide for load to notice.
func (l *Log) checkWhole(ctx context.Context) error {
	found, err := l.list(ctx)
	if err != nil {
		return err
	}
	return l.view(ctx, func(st *state) error { return l.checkGap(found, st.version) })
}
