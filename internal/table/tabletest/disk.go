package tabletest

import (
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/storage/crashfs"
)

// Quick is the disk without syncs, for tests that cut no power.
var Quick storage.FS = quick{storage.Disk}

type quick struct{ storage.FS }

type quickFile struct{ storage.File }

func (quickFile) Sync() error { return nil }

func (q quick) OpenFile(path string, flag int, perm fs.FileMode) (storage.File, error) {
	f, err := q.FS.OpenFile(path, flag, perm)
	if err != nil {
		return nil, err
	}
	return quickFile{f}, nil
}

// EveryStep calls try for the steps 0, 1, 2… until it reports that there was no
// such step. Each gets a test of its own, at whose end crashfs frees its descriptors.
func EveryStep(t *testing.T, try func(t *testing.T, step int) (reached bool)) {
	stride := 1
	if testing.Short() { // As under the race detector.
		stride = 5
	}
	for step, reached := 0, true; reached && !t.Failed(); step += stride {
		t.Run(strconv.Itoa(step), func(t *testing.T) { reached = try(t, step) })
	}
}

// CrashAt fails a step and all that follow. In scratch, only a sync counts as a
// step: the rest is most of what a commit does, and decides nothing.
func CrashAt(disk *crashfs.FS, step int) {
	before(disk, func(n int, _ bool) error {
		if n >= step {
			return crashfs.ErrCrashed
		}
		return nil
	})
}

// at calls hook ahead of one step, counted as by CrashAt.
func at(disk *crashfs.FS, step int, hook func() error) {
	before(disk, func(n int, counts bool) error {
		if n == step && counts {
			return hook()
		}
		return nil
	})
}

func before(disk *crashfs.FS, hook func(n int, counts bool) error) {
	var steps atomic.Int64
	disk.Before(func(s crashfs.Step) error {
		inScratch := strings.Contains(s.Path, "/silt-") || filepath.Base(s.Path) == ".silt"
		if inScratch && s.Op != "sync" {
			return hook(int(steps.Load()-1), false)
		}
		return hook(int(steps.Add(1)-1), true)
	})
}
