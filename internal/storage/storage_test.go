package storage_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/storage/crashfs"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func TestPowerCutForgetsWhatWasNotSynced(t *testing.T) {
	dir := t.TempDir()
	disk := crashfs.New(t, dir)
	write := func(name string, sync bool) {
		f, err := storage.Create(disk, filepath.Join(dir, name))
		check(t, err)
		_, err = f.Write([]byte("rows"))
		check(t, err)
		if sync {
			check(t, f.Sync())
		}
		check(t, f.Close())
	}
	write("whole", true)
	write("empty", false)
	check(t, os.WriteFile(filepath.Join(dir, "foreign"), []byte("rows"), 0o666))
	check(t, storage.Sync(disk, dir))
	write("nameless", true)
	check(t, disk.Remove(filepath.Join(dir, "whole")))

	after := disk.PowerCut()
	for name, want := range map[string]string{"whole": "rows", "empty": "", "foreign": ""} {
		if got, err := os.ReadFile(filepath.Join(after, name)); err != nil || string(got) != want {
			t.Errorf("%s holds %q, %v; want %q", name, got, err, want)
		}
	}
	if exists(filepath.Join(after, "nameless")) {
		t.Error("a name survived without a sync of its directory")
	}
}

func TestReplaceIsOldOrNewAtEveryStep(t *testing.T) {
	for step := 0; ; step++ {
		dir := t.TempDir()
		check(t, os.WriteFile(filepath.Join(dir, "f"), []byte("old"), 0o666))
		disk := crashfs.New(t, dir)
		disk.CrashAt(step)
		err := storage.Replace(disk, filepath.Join(dir, "f"), filepath.Join(dir, "temp"), []byte("new"))
		for _, image := range []string{disk.PowerCut(), disk.PartialCut(1), disk.PartialCut(2)} {
			if got, _ := os.ReadFile(filepath.Join(image, "f")); string(got) != "new" && (err == nil || string(got) != "old") {
				t.Errorf("step %d: error %v, and the file holds %q", step, err, got)
			}
		}
		if !disk.Failed() {
			return
		}
	}
}

func TestMkdirAllSyncsWhatADeadProcessMade(t *testing.T) {
	dir := t.TempDir()
	disk := crashfs.New(t, dir)
	check(t, disk.Mkdir(filepath.Join(dir, "a"), 0o777))
	check(t, storage.MkdirAll(disk, filepath.Join(dir, "a", "b", "c")))
	if !exists(filepath.Join(disk.PowerCut(), "a", "b", "c")) {
		t.Error("the directory did not survive")
	}
}

func TestLocks(t *testing.T) {
	dir := t.TempDir()
	first, err := storage.TryLock(storage.Disk, dir, storage.Shared)
	check(t, err)
	second, err := storage.TryLock(storage.Disk, dir, storage.Shared)
	check(t, err)
	if _, err := storage.TryLock(storage.Disk, dir, storage.Exclusive); !errors.Is(err, storage.ErrLocked) {
		t.Errorf("exclusive beside shared: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := storage.WaitLock(ctx, storage.Disk, dir, storage.Exclusive); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled wait: %v", err)
	}
	first.Unlock()
	second.Unlock()
	// The abandoned wait must not keep the lock.
	last, err := storage.WaitLock(t.Context(), storage.Disk, dir, storage.Exclusive)
	check(t, err)
	last.Unlock()
}

func TestPinsHoldOffRemoval(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	check(t, os.WriteFile(path, nil, 0o444))
	release, err := storage.Pin(storage.Disk, []string{path})
	check(t, err)
	if err := storage.RemoveUnpinned(storage.Disk, path); !errors.Is(err, storage.ErrLocked) || !exists(path) {
		t.Fatalf("removing a pinned file: %v", err)
	}
	release()
	check(t, storage.RemoveUnpinned(storage.Disk, path))
	if _, err := storage.Pin(storage.Disk, []string{path}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("pinning a removed file: %v", err)
	}
}

func TestSweepTakesOnlyDeadScratch(t *testing.T) {
	root := t.TempDir()
	living, err := storage.ClaimScratch(storage.Disk, root, "job")
	check(t, err)
	defer living.Close()
	if _, err := storage.ClaimScratch(storage.Disk, root, "job"); !errors.Is(err, storage.ErrLocked) {
		t.Errorf("a second claim: %v", err)
	}
	dead, foreign := filepath.Join(root, "silt-0123456789abcdef0123456789abcdef"), filepath.Join(root, "silt-notes")
	check(t, os.MkdirAll(filepath.Join(dead, "spill"), 0o777))
	check(t, os.Mkdir(foreign, 0o777))
	check(t, storage.SweepScratch(storage.Disk, root))
	if exists(dead) || !exists(foreign) || !exists(living.Dir()) {
		t.Errorf("left: dead %t, foreign %t, living %t", exists(dead), exists(foreign), exists(living.Dir()))
	}
}
