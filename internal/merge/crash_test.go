package merge_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/siltdb/silt/internal/merge"
	"github.com/siltdb/silt/internal/schema"
	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/storage/crashfs"
	"github.com/siltdb/silt/internal/table"
	"github.com/siltdb/silt/internal/table/folder"
	. "github.com/siltdb/silt/internal/table/tabletest" //nolint:staticcheck // It is a vocabulary for tests.
)

var byID = merge.Options{Order: schema.Order{{Column: "id"}}, OrderChecked: true}

func openTable(t *testing.T, fsys storage.FS, root string, keep bool) table.Log {
	t.Helper()
	log, err := folder.Open(fsys, filepath.Join(root, "new", "table"), folder.Options{DataDir: true, KeepManifest: keep})
	Must(t, err)
	return log
}

// A history is which batches of ids were acknowledged, and which may have landed.
type history struct{ acked, unsure [][]int64 }

// play stores and merges. Unsorted batches take DuckDB's way, whose file only an
// explicit sync makes durable.
func play(ctx context.Context, fsys storage.FS, log table.Log, sorted bool, sure func(error) bool) (h history) {
	for i, step := range []string{"store", "store", "merge", "store", "store", "merge", "store"} {
		if step == "merge" {
			_, _ = merge.Run(ctx, fsys, log, byID)
			continue
		}
		ids := []int64{int64(i), int64(100 + i), int64(200 + i)}
		if !sorted {
			slices.Reverse(ids)
		}
		if err := Commit(ctx, fsys, log, Rows(ids...), table.Change{}); err == nil {
			h.acked = append(h.acked, ids)
		} else if !sure(err) {
			h.unsure = append(h.unsure, ids)
		}
	}
	return h
}

// check finds each acknowledged row once, and each other batch whole or not at all.
func (h history) check(t *testing.T, what string, log table.Log) []int64 {
	t.Helper()
	got, want := IDs(t, Snapshot(t, log)), slices.Concat(h.acked...)
	for _, ids := range h.unsure {
		if slices.Contains(got, ids[0]) {
			want = append(want, ids...)
		}
	}
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
	return got
}

// recoverAndCheck shows that the table goes on working, and that nothing is left behind.
func (h history) recoverAndCheck(t *testing.T, what, root string, keep bool) {
	t.Helper()
	log := openTable(t, storage.Disk, root, keep)
	ids := h.check(t, what, log)
	Append(t, log, 999)
	_, err := merge.Run(t.Context(), storage.Disk, log, byID)
	Must(t, err)
	Expect(t, log, append(ids, 999)...)
	var left []string
	Must(t, filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err == nil && (!d.IsDir() && (!keep || d.Name() != "manifest.json") || strings.HasPrefix(d.Name(), "silt-")) {
			left = append(left, d.Name())
		}
		return err
	}))
	if len(left) != 1 {
		t.Fatalf("%s: left on disk: %v", what, left)
	}
}

func TestCrashAtEveryStep(t *testing.T) {
	for name, c := range map[string]struct{ keep, sorted bool }{"plain": {false, true}, "kept manifest, DuckDB": {true, false}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			EveryStep(t, func(t *testing.T, step int) bool {
				root := t.TempDir()
				disk := crashfs.New(t, root)
				disk.CrashAt(step)
				h := play(t.Context(), disk, openTable(t, disk, root, c.keep), c.sorted, func(error) bool { return false })
				for seed := range uint64(3) {
					h.check(t, "partial power cut", openTable(t, storage.Disk, disk.PartialCut(seed), c.keep))
				}
				h.recoverAndCheck(t, "power cut", disk.PowerCut(), c.keep)

				// The process dies, another takes over what was never synced, and then the power goes.
				failed := disk.Failed()
				disk.Before(nil)
				log := openTable(t, disk, root, c.keep)
				h.check(t, "kill", log)
				Must(t, log.Tidy(t.Context()))
				h.check(t, "kill, tidy, partial power cut", openTable(t, storage.Disk, disk.PartialCut(0), c.keep))
				Must(t, Commit(t.Context(), disk, log, Rows(500), table.Change{}))
				h.acked = append(h.acked, []int64{500})
				h.check(t, "kill, store, power cut", openTable(t, storage.Disk, disk.PowerCut(), c.keep))
				if !failed && len(h.acked) != 6 {
					t.Errorf("with no crash, only %v were stored", h.acked)
				}
				return failed
			})
		})
	}
}

// After any error but ErrOutcomeUnknown, a caller may send the rows again.
func TestFullDiskAtEveryStep(t *testing.T) {
	for _, keep := range []bool{false, true} {
		EveryStep(t, func(t *testing.T, step int) bool {
			root := t.TempDir()
			disk := crashfs.New(t, root)
			disk.FailAt(step, syscall.ENOSPC)
			log := openTable(t, disk, root, keep)
			h := play(t.Context(), disk, log, true, func(err error) bool {
				if !storage.IsFull(err) || errors.Is(err, table.ErrOutcomeUnknown) {
					t.Errorf("one failed step gave %v", err)
				}
				return true
			})
			h.check(t, "running on", log)
			h.check(t, "power cut", openTable(t, storage.Disk, disk.PowerCut(), keep))
			return disk.Failed()
		})
	}
}

// unlocked reports whether somebody else could write now.
func unlocked(dir string) bool {
	lock, err := storage.TryLock(storage.Disk, dir, storage.Exclusive)
	lock.Unlock()
	return err == nil
}

func TestOthersArriveBetweenAnyTwoSteps(t *testing.T) {
	EveryStep(t, func(t *testing.T, step int) (reached bool) {
		root := t.TempDir()
		other := openTable(t, storage.Disk, root, false)
		for id := range int64(4) {
			Append(t, other, id)
		}
		done := make(chan error, 1)
		arrive := func() {
			err := Commit(t.Context(), storage.Disk, other, Rows(4), table.Change{})
			if err == nil {
				err = Merge(t.Context(), storage.Disk, other) // This one takes no turns.
			}
			done <- err
		}
		disk := crashfs.New(t, root)
		disk.Before(func(s crashfs.Step) error {
			if s.N != step {
				return nil
			} else if reached = true; unlocked(other.Path() + "/data") {
				arrive()
			} else {
				go arrive()
			}
			return nil
		})
		_, err := merge.Run(t.Context(), disk, openTable(t, disk, root, false), byID)
		Must(t, err)
		if reached {
			Must(t, <-done)
			Expect(t, other, Range(5)...)
		}
		return reached
	})
}

func TestAnInputRewrittenMeanwhileSurvives(t *testing.T) {
	scratch := openTable(t, storage.Disk, t.TempDir(), false)
	Append(t, scratch, 7, 8, 9)
	rewritten, err := os.ReadFile(Snapshot(t, scratch).Files[0].Path)
	Must(t, err)
	EveryStep(t, func(t *testing.T, step int) (reached bool) {
		root := t.TempDir()
		log := openTable(t, storage.Disk, root, false)
		Append(t, log, 1)
		Append(t, log, 2)
		victim := Snapshot(t, log).Files[0].Path
		disk := crashfs.New(t, root)
		disk.Before(func(s crashfs.Step) error {
			// No file system can compare and delete in one step.
			if s.N >= step && !reached && (s.Op != "remove" || s.Path != victim) {
				reached = true
				return os.WriteFile(victim, rewritten, 0o666)
			}
			return nil
		})
		_, err := merge.Run(t.Context(), disk, openTable(t, disk, root, false), byID)
		Must(t, err)
		if got := IDs(t, Snapshot(t, log)); reached && !slices.Equal(got, []int64{2, 7, 8, 9}) && !slices.Equal(got, []int64{1, 2, 7, 8, 9}) {
			t.Errorf("got %v", got)
		}
		return reached
	})
}

func TestCancelAtEveryStep(t *testing.T) {
	EveryStep(t, func(t *testing.T, step int) bool {
		root := t.TempDir()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		disk := crashfs.New(t, root)
		disk.Before(func(s crashfs.Step) error {
			if s.N == step {
				cancel()
			}
			return nil
		})
		log := openTable(t, disk, root, false)
		play(ctx, disk, log, true, func(err error) bool { return errors.Is(err, context.Canceled) }).check(t, "cancelled", log)
		if left, _ := filepath.Glob(log.Path() + "/*/*"); len(left) != len(Snapshot(t, log).Files) {
			t.Errorf("left on disk: %v", left)
		}
		return ctx.Err() != nil
	})
}
