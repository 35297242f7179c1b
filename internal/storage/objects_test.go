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
)

func objectsIn(fsys storage.FS, root string) storage.Objects {
	return storage.NewObjects(fsys, root, func() string { return filepath.Join(root, ".scratch") })
}

func TestObjectsCreateHasOneWinner(t *testing.T) {
	objects := objectsIn(storage.Disk, t.TempDir())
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
