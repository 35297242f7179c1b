package delta

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"slices"

	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/table"
)

// reloadAfter is how many versions a state follows before it is read anew. A Log
// that writes no checkpoints would otherwise gather tombstones for ever.
const reloadAfter = 1000

// errOvertaken means that what a state was read from has gone or been replaced.
var errOvertaken = errors.New("the log was cleaned up while it was being read")

// view calls f with the table's newest state, locked.
func (l *Log) view(ctx context.Context, f func(*state) error) error {
	return l.viewOrNone(ctx, func(st *state) error {
		if st.meta == nil {
			return l.notFound()
		}
		return f(st)
	})
}

// viewOrNone is view, but a Log that may create its table calls f without one too.
func (l *Log) viewOrNone(ctx context.Context, f func(*state) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	st, err := l.state, errOvertaken
	l.state = nil // A failure can leave it half way.
	if st != nil && st.meta != nil && st.version-st.pruned < reloadAfter {
		began := st.version
		if err = l.follow(ctx, st, math.MaxInt64); errors.Is(err, storage.ErrUnreachable) || err != nil && ctx.Err() != nil {
			if st.version == began {
				l.state = st
			}
			return err // Reading it all anew would fare no better.
		}
	}
	if err != nil {
		if st, err = l.load(ctx); err != nil {
			return err
		}
	}
	l.state = st
	l.sight(st)
	if st.meta == nil && l.opts.Create == nil {
		return l.notFound()
	}
	return f(st)
}

// load reads the newest state. It goes by _last_checkpoint if it can, since a
// listing costs as much as the log is long.
func (l *Log) load(ctx context.Context) (*state, error) {
	if hint, ok := l.lastCheckpoint(ctx); ok {
		st, err := l.replay(ctx, &hint, math.MaxInt64)
		if err == nil && !l.has(ctx, entryKey(st.version+2)) {
			return st, nil
		}
		// The listing will show whether the hint is stale or the log has a gap.
	}
	found, err := l.list(ctx)
	if err != nil {
		return nil, err
	}
	st, err := l.replayListed(ctx, found, math.MaxInt64)
	if errors.Is(err, ErrExpired) {
		return nil, damaged("the log of %s has neither its first entry nor a whole checkpoint", l.path)
	} else if err != nil {
		return nil, err
	}
	return st, l.checkGap(found, st.version)
}

// checkGap fails if the log goes on beyond the version at which replay stopped.
// The listing must be older than the replay.
func (l *Log) checkGap(found *listing, version int64) error {
	if version < found.newest() {
		return damaged("%s is missing, though the log goes on to version %d; restore it from a backup",
			l.abs(entryKey(version+1)), found.newest())
	}
	return nil
}

// replayListed reads the state at a version, or the newest if there is none so
// new, from the best starting point that works.
func (l *Log) replayListed(ctx context.Context, found *listing, version int64) (*state, error) {
	var failure error
	for _, c := range slices.Backward(found.checkpoints) {
		if c.Version > version {
			continue
		}
		st, err := l.replay(ctx, &c, version)
		if err == nil || errors.Is(err, table.ErrUnsupported) {
			return st, err
		}
		if failure == nil {
			failure = err
		}
	}
	switch {
	case len(found.files) == 0:
		return newState(l.path), nil
	case len(found.entries) > 0 && found.entries[0] == 0:
		return l.replay(ctx, nil, version)
	case failure != nil:
		return nil, failure
	case found.hasV2:
		return nil, lacksReaderFeatures([]string{"v2Checkpoint"})
	}
	return nil, ErrExpired
}

// replay reads a checkpoint, if given one, and the entries after it up to version.
func (l *Log) replay(ctx context.Context, from *checkpoint, version int64) (*state, error) {
	st := newState(l.path)
	keys := []string{entryKey(0)}
	if from != nil {
		keys = []string{entryKey(from.Version), from.keys()[0]}
	}
	var err error
	for _, key := range keys {
		if st.anchor, err = l.anchorAt(ctx, key); err == nil {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	if from != nil {
		actions, err := l.readCheckpoint(ctx, from)
		if err != nil {
			return nil, err
		}
		st.apply(from.Version, actions)
		st.rewritten = from.Version
	}
	err = l.follow(ctx, st, version)
	st.pruned = st.version
	return st, err
}

// follow applies the entries after st, up to version.
func (l *Log) follow(ctx context.Context, st *state, version int64) error {
	start, began := st.anchor, st.version
	for st.version < version {
		actions, err := l.readEntry(ctx, st.version+1)
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return err
		}
		st.apply(st.version+1, actions)
	}
	if st.version > began {
		var err error
		if st.anchor, err = l.anchorAt(ctx, entryKey(st.version)); err != nil {
			return err
		}
	}
	// Only this shows that the next entry is yet to come, and not long gone.
	if err := l.holds(ctx, start); err != nil {
		return err
	}
	return st.understand()
}

func (l *Log) readEntry(ctx context.Context, version int64) ([]action, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	data, err := l.objects.Get(ctx, entryKey(version))
	if err != nil {
		return nil, err
	}
	actions, err := decodeEntry(data)
	if err != nil {
		return nil, damaged("%s: %w", l.abs(entryKey(version)), err)
	}
	return actions, nil
}

func (l *Log) anchorAt(ctx context.Context, key string) (anchor, error) {
	object, err := l.objects.Stat(ctx, key)
	return anchor{key, object}, err
}

// holds fails unless the anchor is still in the log.
func (l *Log) holds(ctx context.Context, a anchor) error {
	now, err := l.anchorAt(ctx, a.key)
	if errors.Is(err, fs.ErrNotExist) || err == nil && now != a {
		return errOvertaken
	}
	return err
}

func (l *Log) has(ctx context.Context, key string) bool {
	_, err := l.objects.Stat(ctx, key)
	return err == nil
}

// secure makes the log durable up to an entry, whose writer may have died
// before it could. Call it before anything lasting is built on that entry.
func (l *Log) secure(ctx context.Context, upTo anchor) error {
	l.mu.Lock()
	done := l.durable == upTo
	l.mu.Unlock()
	if done {
		return nil
	}
	if err := l.objects.Sync(ctx, logDir); err != nil {
		return err
	}
	l.markDurable(upTo)
	return nil
}

func (l *Log) markDurable(upTo anchor) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.durable = upTo
}
