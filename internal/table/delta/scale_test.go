package delta

import (
	"io/fs"
	"os"
	"sync/atomic"
	"testing"

	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/table"
	tt "github.com/siltdb/silt/internal/table/tabletest"
)

const liveFiles = 20

// A meter counts the files that are looked at, and the bytes read and written.
type meter struct {
	storage.FS
	calls, bytes atomic.Int64
}

func (d *meter) OpenFile(path string, flag int, perm fs.FileMode) (storage.File, error) {
	d.calls.Add(1)
	f, err := d.FS.OpenFile(path, flag, perm)
	if err != nil {
		return nil, err
	}
	return meteredFile{f, d}, nil
}

func (d *meter) Stat(path string) (fs.FileInfo, error) {
	d.calls.Add(1)
	return d.FS.Stat(path)
}

func (d *meter) ReadDir(path string) ([]fs.DirEntry, error) {
	entries, err := d.FS.ReadDir(path)
	d.calls.Add(int64(1 + len(entries)))
	return entries, err
}

type meteredFile struct {
	storage.File
	disk *meter
}

func (f meteredFile) Read(p []byte) (int, error) {
	n, err := f.File.Read(p)
	f.disk.bytes.Add(int64(n))
	return n, err
}

func (f meteredFile) Write(p []byte) (int, error) {
	f.disk.bytes.Add(int64(len(p)))
	return f.File.Write(p)
}

// A churner commits copies of one file, each in place of the oldest once there
// are liveFiles of them, as steady writing and merging does.
type churner struct {
	log  *Log
	file string
}

func newChurner(t testing.TB, l *Log) churner {
	other, _ := newTable(t)
	tt.Append(t, other, 1)
	return churner{l, tt.Snapshot(t, other).Files[0].Path}
}

func (c churner) commit(t testing.TB) {
	scratch, err := c.log.Scratch(t.Context(), "")
	tt.Must(t, err)
	defer scratch.Close()
	change := &table.Change{Op: table.OpWrite, Add: []table.Staged{{Path: scratch.NewPath(), Partition: table.Partition{Dir: "data"}}}}
	tt.Must(t, os.Link(c.file, change.Add[0].Path))
	if files := tt.Snapshot(t, c.log).Files; len(files) == liveFiles {
		change.Op, change.Remove = table.OpMerge, files[:1]
	}
	tt.Must(t, c.log.Commit(t.Context(), change))
}

// upTo commits until the table has a version, and vacuums on the way.
func (c churner) upTo(t testing.TB, version int64) {
	for v := tt.Snapshot(t, c.log).Version + 1; v <= version; v++ {
		if v%defaultCheckpointInterval == 0 {
			vacuum(t, c.log, everything)
		}
		c.commit(t)
	}
}

func TestWorkAndMemoryLevelOff(t *testing.T) {
	l, _ := newTable(t)
	reader, disk := l, &meter{FS: tt.Quick}
	l = open(t, disk, l.path)
	c := newChurner(t, l)
	// cost is that of opening the table, and of commits that span a checkpoint.
	cost := func(from int64) (calls, bytes int64) {
		c.upTo(t, from)
		calls, bytes = disk.calls.Load(), disk.bytes.Load()
		tt.Snapshot(t, reopen(t, l))
		for range defaultCheckpointInterval {
			c.commit(t)
		}
		tt.Snapshot(t, reader)
		return disk.calls.Load() - calls, disk.bytes.Load() - bytes
	}
	earlyCalls, earlyBytes := cost(100)
	lateCalls, lateBytes := cost(150 + reloadAfter)
	if lateCalls > earlyCalls*21/20 || lateBytes > earlyBytes*21/20 {
		t.Errorf("%d calls and %d bytes have become %d and %d", earlyCalls, earlyBytes, lateCalls, lateBytes)
	}
	for _, l := range []*Log{l, reader} {
		if tt.Snapshot(t, l); len(l.state.files) != liveFiles || len(l.state.tombstones) > 2*defaultCheckpointInterval {
			t.Errorf("%d files and %d tombstones are in memory", len(l.state.files), len(l.state.tombstones))
		}
	}
}

func TestVacuumSparesReadersItsTombstones(t *testing.T) {
	l, _ := newTable(t)
	c := newChurner(t, l)
	for range 2 * defaultCheckpointInterval {
		c.commit(t)
	}
	vacuum(t, l, everything)
	again := reopen(t, l)
	if tt.Snapshot(t, again); len(again.state.tombstones) > 0 {
		t.Errorf("%d tombstones", len(again.state.tombstones))
	}
}
