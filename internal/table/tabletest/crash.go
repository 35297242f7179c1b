package tabletest

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/storage/crashfs"
	"github.com/siltdb/silt/internal/table"
)

// life creates a table, writes the ids 0 and 1, merges them and reclaims the space.
// It stops at the first error, and returns how many writes succeeded.
func (s subject) life(t *testing.T, fsys storage.FS) (acked int, err error) {
	ctx, log := t.Context(), s.openOn(t, fsys)
	for id := range 2 {
		if err := Commit(ctx, fsys, log, Rows(int64(id)), table.Change{}); err != nil {
			return id, err
		}
	}
	if err := Merge(ctx, fsys, log); err != nil {
		return 2, err
	}
	return 2, s.Reclaim(ctx, log)
}

// survives checks that a table holds the first acked ids, and perhaps the next
// if that is in doubt, and that it goes on working.
func (s subject) survives(t *testing.T, acked int, inDoubt bool) {
	t.Helper()
	log := s.open(t)
	var ids []int64
	if snap, err := log.Snapshot(t.Context(), table.ReadOptions{}); !errors.Is(err, table.ErrNotFound) {
		Must(t, err)
		ids = IDs(t, snap)
	}
	if !slices.Equal(ids, Range(acked)) && (!inDoubt || !slices.Equal(ids, Range(acked+1))) {
		t.Fatalf("after %d writes the table holds %v", acked, ids)
	}
	Append(t, log, int64(len(ids)))
	Must(t, s.Reclaim(t.Context(), log))
	Expect(t, s.open(t), Range(len(ids)+1)...)
	if acked > 0 { // A creator that failed can leave files that no table knows.
		s.expectClean(t)
	}
}

func crashAtEveryStep(t *testing.T, s subject) {
	EveryStep(t, func(t *testing.T, step int) bool {
		s := s.at(t.TempDir())
		disk := crashfs.New(t, s.root)
		CrashAt(disk, step)
		acked, _ := s.life(t, disk)
		// The last is a killed process, whose unsynced work is all there.
		for _, root := range []string{disk.PowerCut(), disk.PartialCut(uint64(step)), s.root} {
			s.at(root).survives(t, acked, true)
		}
		return disk.Failed()
	})
}

func failureOfEveryStep(t *testing.T, s subject) {
	EveryStep(t, func(t *testing.T, step int) bool {
		s := s.at(t.TempDir())
		disk := crashfs.New(t, s.root)
		at(disk, step, func() error { return syscall.ENOSPC })
		acked, err := s.life(t, disk)
		if err != nil && !storage.IsFull(err) {
			t.Errorf("the cause is lost in %q", err)
		}
		s.survives(t, acked, errors.Is(err, table.ErrOutcomeUnknown))
		return disk.Failed()
	})
}

// rivalAtEveryStep has a write, a merge and a clean-up arrive in the middle of a
// write and a merge. The rival may have to wait for a lock, so it is given a
// moment rather than waited for.
func rivalAtEveryStep(t *testing.T, s subject) {
	EveryStep(t, func(t *testing.T, step int) bool {
		s := s.at(t.TempDir())
		rival := s.filled(t, 2)
		ctx, arrived := t.Context(), false
		finished, finish := context.WithCancel(ctx)
		disk := crashfs.New(t, s.root)
		at(disk, step, func() error {
			arrived = true
			go func() {
				defer finish()
				err := Commit(ctx, Quick, rival, Rows(3), table.Change{})
				if err = errors.Join(err, ignoreConflict(Merge(ctx, Quick, rival)), s.Reclaim(ctx, rival)); err != nil {
					t.Error(err)
				}
			}()
			select {
			case <-finished.Done():
			case <-time.After(25 * time.Millisecond):
			}
			return nil
		})
		log := s.openOn(t, disk)
		err := errors.Join(Commit(ctx, disk, log, Rows(2), table.Change{}), ignoreConflict(Merge(ctx, disk, log)))
		if !arrived {
			finish()
		}
		<-finished.Done()
		if Must(t, err); !arrived {
			return false
		}
		s.expectClean(t)
		Expect(t, s.open(t), 0, 1, 2, 3)
		return true
	})
}

func ignoreConflict(err error) error {
	if errors.Is(err, table.ErrConflict) {
		return nil
	}
	return err
}
