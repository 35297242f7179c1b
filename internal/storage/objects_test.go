package storage_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/storage/crashfs"
	"github.com/siltdb/silt/internal/storage/s3/s3test"
)

func objectsIn(fsys storage.FS, root string) storage.Objects {
	return storage.NewObjects(fsys, root, func() string { return filepath.Join(root, ".scratch") })
}

// TestObjects holds every backend to the contract of storage.Objects.
func TestObjects(t *testing.T) {
	for backend, open := range map[string]func(*testing.T) storage.Objects{
		"disk": func(t *testing.T) storage.Objects {
			root := t.TempDir()
			if err := os.MkdirAll(filepath.Join(root, "dir", "below"), 0o777); err != nil {
				t.Fatal(err)
			}
			return objectsIn(storage.Disk, root)
		},
		"s3": func(t *testing.T) storage.Objects { return s3test.New(t).Sub("table") },
	} {
		t.Run(backend+"/one winner", func(t *testing.T) { createHasOneWinner(t, open(t)) })
		t.Run(backend+"/life of a key", func(t *testing.T) { lifeOfAKey(t, open(t)) })
	}
}

func lifeOfAKey(t *testing.T, objects storage.Objects) {
	const key = "dir/a b+%2F?é=#"
	ctx := t.Context()
	expect := func(err error, value string, names ...string) {
		t.Helper()
		data, getErr := objects.Get(ctx, key)
		object, statErr := objects.Stat(ctx, key)
		listed, listErr := objects.List(ctx, "dir")
		missing := errors.Is(getErr, fs.ErrNotExist) && errors.Is(statErr, fs.ErrNotExist)
		if err != nil || listErr != nil || missing != (value == "") || string(data) != value || object.Size != int64(len(value)) || !slices.Equal(listed, names) {
			t.Fatalf("%q of %d bytes among %q, want %q among %q: %v", data, object.Size, listed, value, names, errors.Join(err, getErr, statErr, listErr))
		}
	}
	expect(objects.Delete(ctx, key), "")
	expect(errors.Join(objects.Put(ctx, "dir/z", nil), objects.Put(ctx, "dir/below/key", nil), objects.Put(ctx, "dirt", nil)), "", "z")
	expect(objects.Create(ctx, key, []byte("one")), "one", key[4:], "z")
	if err := objects.Create(ctx, key, []byte("one")); !errors.Is(err, fs.ErrExist) {
		t.Errorf("creating it again: %v", err)
	}
	expect(objects.Put(ctx, key, []byte("second")), "second", key[4:], "z")
	expect(errors.Join(objects.PutHint(ctx, key, []byte("third")), objects.Sync(ctx, "dir")), "third", key[4:], "z")
	expect(objects.Delete(ctx, key), "", "z")
	expect(objects.Create(ctx, key, []byte("anew")), "anew", key[4:], "z")
	if names, err := objects.List(ctx, "missing"); len(names) > 0 || err != nil {
		t.Errorf("a missing directory lists %q (%v)", names, err)
	}
}

func createHasOneWinner(t *testing.T, objects storage.Objects) {
	var winners, winner atomic.Int64
	var wg sync.WaitGroup
	for i := range 16 {
		wg.Go(func() {
			if err := objects.Create(t.Context(), "key", []byte(strconv.Itoa(i))); err == nil {
				winners.Add(1)
				winner.Store(int64(i))
			} else if !errors.Is(err, fs.ErrExist) {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	data, err := objects.Get(t.Context(), "key")
	if winners.Load() != 1 || string(data) != strconv.FormatInt(winner.Load(), 10) {
		t.Errorf("%d winners, and the value %q (%v)", winners.Load(), data, err)
	}
	if names, err := objects.List(t.Context(), "."); !slices.Equal(names, []string{"key"}) {
		t.Errorf("it lists %q (%v)", names, err)
	}
}

func TestObjectsAreWholeOrAbsentAfterACrash(t *testing.T) {
	for step := 0; ; step++ {
		root := t.TempDir()
		disk := crashfs.New(t, root)
		disk.CrashAt(step)
		objects := objectsIn(disk, root)
		acked := map[string]bool{
			"created": objects.Create(t.Context(), "created", []byte("value")) == nil,
			"put":     objects.Put(t.Context(), "put", []byte("value")) == nil,
		}
		for _, image := range []string{disk.PowerCut(), disk.PartialCut(uint64(step))} {
			for key := range acked {
				if data, err := os.ReadFile(filepath.Join(image, key)); (err == nil || acked[key]) && string(data) != "value" {
					t.Errorf("step %d: %s is %q (%v)", step, key, data, err)
				}
			}
		}
		if !disk.Failed() {
			return
		}
	}
}
