package delta

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/siltdb/silt/internal/schema"
	"github.com/siltdb/silt/internal/storage/crashfs"
	"github.com/siltdb/silt/internal/table"
	tt "github.com/siltdb/silt/internal/table/tabletest"
)

func TestVacuumDelays(t *testing.T) {
	l, clock := newTable(t)
	for _, id := range tt.Range(4) {
		tt.Append(t, l, id)
	}
	files := tt.Snapshot(t, l).Files
	tt.Must(t, l.Commit(t.Context(), removal(t, l, table.OpDelete, 0)))
	tt.Must(t, l.Commit(t.Context(), removal(t, l, OpExpire, 0)))
	tt.Must(t, tt.Merge(t.Context(), l.fsys, l))
	tt.Must(t, l.Checkpoint(t.Context())) // The delays must survive one.

	for _, step := range []struct {
		pass          time.Duration
		opts          VacuumOptions
		deleted, left int
	}{
		{59 * time.Minute, VacuumOptions{}, 0, 4},
		{2 * time.Minute, VacuumOptions{Retain: new(2 * time.Hour)}, 0, 4},
		{0, VacuumOptions{DryRun: true}, 3, 4},
		{0, VacuumOptions{}, 3, 1},
		{6 * day, VacuumOptions{}, 0, 1},
		{day, VacuumOptions{}, 1, 0},
	} {
		clock.pass(step.pass)
		report := vacuum(t, reopen(t, l), step.opts)
		left := slices.DeleteFunc(slices.Clone(files), func(f *table.File) bool { return !onDisk(f.Path) })
		if len(report.Deleted) != step.deleted || len(left) != step.left || step.left == 1 && left[0] != files[0] {
			t.Fatalf("%+v: %+v, and %d files are left", step, report, len(left))
		}
	}
	tt.Expect(t, l, 2, 3)
}

func TestVacuumKnowsItsOwnFiles(t *testing.T) {
	l, _ := newTable(t)
	other, _ := newTable(t)
	tt.Append(t, l, 0)
	tt.Append(t, other, 1)
	borrowed := tt.Snapshot(t, other).Files[0]
	orphan := "data/" + signedName(l.state.meta.ID)
	for _, name := range []string{borrowed.Name, "data/" + table.NewFileName(), "mine.parquet", orphan} {
		tt.Must(t, os.Link(borrowed.Path, l.abs(name)))
	}
	// A log may name any path as removed.
	tt.Must(t, l.commit(t.Context(), &draft{Change: &table.Change{}, dead: []string{borrowed.Path, entryKey(1)}}))
	snap, err := l.Snapshot(t.Context(), table.ReadOptions{Strays: true})
	tt.Must(t, err)
	for _, s := range snap.Strays {
		if s.Accounted != (s.Name == orphan) {
			t.Errorf("%+v", s)
		}
	}
	if got := vacuum(t, l, everything).Deleted; len(snap.Strays) != 4 || !slices.Equal(got, []string{orphan}) {
		t.Errorf("of %v, it deleted %q", snap.Strays, got)
	}
}

// Without pins to spare, readers and commits share a lock instead.
func TestMoreFilesThanDescriptors(t *testing.T) {
	l := create(t, &table.Definition{Schema: tt.Schema(t, "id Int64, p Int64"), PartitionBy: []string{"p"}})
	var rows []map[string]int
	for i := range 40 {
		rows = append(rows, map[string]int{"id": i, "p": i})
	}
	text, _ := json.Marshal(rows)
	var limit syscall.Rlimit
	tt.Must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	tt.Must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 64, Max: limit.Max}))
	defer func() { tt.Must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }()

	tt.Must(t, write(t, l, "id Int64, p Int64", string(text)))
	snap, err := l.Snapshot(t.Context(), table.ReadOptions{Pin: true})
	tt.Must(t, err)
	tt.Must(t, l.Commit(t.Context(), &table.Change{Op: table.OpTruncate, Base: snap.Version, Remove: snap.Files}))
	if report := vacuum(t, l, everything); report.Held != 40 || !slices.Equal(tt.IDs(t, snap), tt.Range(40)) {
		t.Errorf("%+v", report)
	}
	snap.Release()
	report := vacuum(t, l, everything)
	if left, _ := os.ReadDir(l.abs("data")); len(report.Deleted) != 40 || len(left) > 0 {
		t.Errorf("%+v, leaving %v", report, left)
	}
}

func TestHistoryAndTimeTravel(t *testing.T) {
	l, clock := newTable(t, propCheckpointInterval, "2")
	ctx := t.Context()
	tt.Append(t, l, 0, 1)
	tt.Must(t, tt.Commit(ctx, l.fsys, l, tt.Rows(2), table.Change{Info: map[string]string{"key": "k1"}}))
	tt.Must(t, tt.Merge(ctx, l.fsys, l))
	var history []Commit
	for c, err := range l.History(ctx) {
		tt.Must(t, err)
		history = append(history, c)
		if v, err := l.VersionAt(ctx, c.Time); v != c.Version || err != nil {
			t.Errorf("at the time of version %d it is %d (%v)", c.Version, v, err)
		}
	}
	merge := history[0]
	if len(history) != 4 || history[1].Info["key"] != "k1" || merge.Op != table.OpMerge || merge.Added.Rows != 3 ||
		merge.Removed != (Totals{2, 3, history[1].Added.Bytes + history[2].Added.Bytes}) {
		t.Errorf("%+v", history)
	}
	if entry := contents(t, l, entryKey(3)); strings.Contains(entry, `"dataChange":true`) {
		t.Errorf("the merge claims to change data: %s", entry)
	}
	for version, want := range [][]int64{nil, {0, 1}, {0, 1, 2}} {
		snap, err := l.SnapshotAt(ctx, int64(version), table.ReadOptions{Pin: true})
		if tt.Must(t, err); !slices.Equal(tt.IDs(t, snap), want) {
			t.Errorf("version %d holds %v", version, tt.IDs(t, snap))
		}
		snap.Release()
	}
	_, err := l.SnapshotAt(ctx, 4, table.ReadOptions{})
	wantError(t, err, ErrNoVersion)
	_, err = l.VersionAt(ctx, history[3].Time.Add(-time.Second))
	wantError(t, err, ErrNoVersion, "created")

	vacuum(t, l, everything)
	_, err = l.SnapshotAt(ctx, 2, table.ReadOptions{})
	wantError(t, err, ErrExpired, "vacuumed")

	clock.pass(8 * day)
	tt.Must(t, l.Tidy(ctx))
	_, err = l.SnapshotAt(ctx, 0, table.ReadOptions{})
	wantError(t, err, ErrExpired, "cleaned up")
	_, err = l.VersionAt(ctx, history[2].Time)
	wantError(t, err, ErrExpired)
	tt.Expect(t, reopen(t, l), 0, 1, 2)
}

func TestLogCleanUp(t *testing.T) {
	l, clock := newTable(t, propCheckpointInterval, "2", propLogRetention, "interval 1 hour", PropVacuumDelay, "1h")
	for _, id := range tt.Range(9) {
		tt.Append(t, l, id)
	}
	left := func() (entries, checkpoints int) {
		tt.Must(t, l.Tidy(t.Context()))
		found, err := l.list(t.Context())
		tt.Must(t, err)
		return len(found.entries), len(found.checkpoints)
	}
	hour := time.Now().Truncate(time.Hour)
	for v := int64(2); v <= 8; v += 2 {
		tt.Must(t, os.Chtimes(l.abs(checkpointKeys(v, 0)[0]), hour, hour))
	}
	clock.pass(23 * time.Hour) // Entries stay a day, whatever the property says.
	if entries, checkpoints := left(); entries != 10 || checkpoints != 2 {
		t.Errorf("%d entries and %d checkpoints", entries, checkpoints)
	}
	clock.pass(2 * time.Hour)
	tt.EveryStep(t, func(t *testing.T, step int) bool {
		root := t.TempDir()
		tt.Must(t, os.CopyFS(root, os.DirFS(l.path)))
		disk := crashfs.New(t, root)
		tt.CrashAt(disk, step)
		crashing := open(t, disk, root)
		crashing.opts.Now = clock.now
		_ = crashing.Tidy(t.Context())
		for _, path := range []string{disk.PartialCut(uint64(step)), root} {
			tt.Expect(t, open(t, tt.Quick, path), tt.Range(9)...)
		}
		return disk.Failed()
	})
	if entries, checkpoints := left(); entries != 1 || checkpoints != 1 {
		t.Errorf("%d entries and %d checkpoints", entries, checkpoints)
	}
}

func TestDeletedValueLeavesAQuietTable(t *testing.T) {
	l, clock := newTable(t)
	tt.Must(t, write(t, l, "id Int64, s String", `[{"id":0,"s":"secret"}]`))
	tt.Must(t, l.Commit(t.Context(), removal(t, l, table.OpDelete, 0)))
	clock.pass(7*day + time.Minute)
	vacuum(t, l, VacuumOptions{})
	tt.Must(t, filepath.WalkDir(l.path, func(path string, e os.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); strings.Contains(string(data), "secret") || strings.HasPrefix(e.Name(), "part-") {
			t.Errorf("%s is still there", path)
		}
		return err
	}))
	tt.Expect(t, reopen(t, l))
}

func TestDamage(t *testing.T) {
	truncate := func(path string) error { return os.Truncate(path, 10) }
	for name, c := range map[string]struct {
		keys   []string
		damage func(string) error
		want   error
	}{
		"no hint":            {[]string{lastCheckpointKey}, os.Remove, nil},
		"torn hint":          {[]string{lastCheckpointKey}, truncate, nil},
		"no checkpoint":      {checkpointKeys(4, 0), os.Remove, nil},
		"torn checkpoint":    {checkpointKeys(4, 0), truncate, nil},
		"torn entry":         {[]string{entryKey(7)}, truncate, table.ErrDamaged},
		"a gap":              {[]string{entryKey(6)}, os.Remove, table.ErrDamaged},
		"a wide gap":         {[]string{entryKey(5), entryKey(6)}, os.Remove, table.ErrDamaged},
		"nothing to go from": {[]string{entryKey(0), checkpointKeys(4, 0)[0]}, os.Remove, table.ErrDamaged},
	} {
		t.Run(name, func(t *testing.T) {
			l, _ := newTable(t, propCheckpointInterval, "4")
			for _, id := range tt.Range(7) {
				tt.Append(t, l, id)
			}
			for _, key := range c.keys {
				tt.Must(t, c.damage(l.abs(key)))
			}
			_, err := reopen(t, l).Snapshot(t.Context(), table.ReadOptions{Strays: true})
			wantError(t, err, c.want)
			_, err = reopen(t, l).Vacuum(t.Context(), everything)
			wantError(t, err, c.want)
			if names, _ := filepath.Glob(l.abs("data/*.parquet")); len(names) != 7 {
				t.Errorf("%d files are left", len(names))
			}
			if c.want == nil {
				tt.Expect(t, reopen(t, l), tt.Range(7)...)
			}
		})
	}
	l, _ := newTable(t)
	tt.Append(t, l, 0)
	f := tt.Snapshot(t, l).Files[0]
	tt.Must(t, os.Remove(f.Path))
	_, err := l.Snapshot(t.Context(), table.ReadOptions{Pin: true})
	wantError(t, err, table.ErrDamaged, f.Name)
}

func TestViews(t *testing.T) {
	const columns = "id Int64, ts Timestamp, b String, a Int64"
	l := create(t, &table.Definition{
		Schema: tt.Schema(t, columns), Order: schema.ParseOrder([]string{"ts", "id DESC"}),
		PartitionBy: []string{"b", "a"}, TimeColumn: "ts", TimeBucket: table.Day,
		Properties: map[string]string{PropCustomPartition: "a,b", PropTimePartitionLimit: "90d"},
	})
	tt.Must(t, write(t, l, columns, `[{"id":0,"ts":"2026-01-31T12:00:00Z","a":1,"b":"x y"}]`))
	tt.Must(t, l.SetProperties(t.Context(), map[string]string{PropRetention: "30d"}))
	const key = "data/2026-01-31/a=1/b=x%20y/manifest.json"
	const order = `"sort_order":[{"column":"ts","descending":false},{"column":"id","descending":true}]`
	name := filepath.Base(tt.Snapshot(t, l).Files[0].Name)
	check := func(generation string) {
		t.Helper()
		if got, want := contents(t, l, key), `{"generation":`+generation+`,"files":["`+name+`"],`+order+"}\n"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		for _, want := range []string{`"custom_partition":"a,b"`, `"time_partition_limit":"90"`, `"duration":"30d"`} {
			if got := contents(t, l, streamKey); !strings.Contains(got, want) {
				t.Errorf("%s lacks %s", got, want)
			}
		}
	}
	tt.Must(t, l.Tidy(t.Context()))
	check("1")
	tt.Must(t, errors.Join(os.Remove(l.abs(streamKey)), os.WriteFile(l.abs(key), []byte(`{"files":[`), 0o666)))
	tt.Must(t, l.Tidy(t.Context()))
	check("2")
}

func TestCopyTo(t *testing.T) {
	l, _ := newTable(t)
	tt.Append(t, l, 0)
	tt.Must(t, tt.Commit(t.Context(), l.fsys, l, tt.Rows(1), table.Change{Txn: &table.Txn{Writer: "w", To: 3}}))
	root := t.TempDir()
	disk := crashfs.New(t, root)
	disk.Before(func(s crashfs.Step) error {
		if s.N == 0 { // The files being copied are replaced meanwhile.
			tt.Must(t, tt.Merge(t.Context(), l.fsys, l))
			vacuum(t, l, everything)
		}
		return nil
	})
	version, err := open(t, disk, l.path).CopyTo(t.Context(), filepath.Join(root, "copy"))
	tt.Must(t, err)
	restored := open(t, tt.Quick, filepath.Join(disk.PowerCut(), "copy"))
	if position, err := restored.Position(t.Context(), "w"); version != 2 || position != 3 || err != nil {
		t.Errorf("version %d, position %d, %v", version, position, err)
	}
	tt.Append(t, restored, 2)
	tt.Expect(t, restored, 0, 1, 2)
	_, err = l.CopyTo(t.Context(), restored.path)
	wantError(t, err, ErrExists)
}
