package ingest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltdb/silt/internal/schema"
	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/table"
	"github.com/siltdb/silt/internal/table/delta"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, want error, words string) {
	t.Helper()
	if !errors.Is(err, want) || !strings.Contains(err.Error(), words) {
		t.Errorf("got error %v, want %v with %q", err, want, words)
	}
}

// fields reads a list such as "a Int64, b String".
func fields(text string) []arrow.Field {
	return must(schema.ParseType("Struct(" + text + ")")).(*arrow.StructType).Fields()
}

// unsynced is the disk without the waiting, which no test could tell from it.
type unsynced struct{ storage.FS }

type unsyncedFile struct{ storage.File }

func (u unsynced) OpenFile(path string, flag int, perm fs.FileMode) (storage.File, error) {
	f, err := u.FS.OpenFile(path, flag, perm)
	if err != nil {
		return nil, err
	}
	return unsyncedFile{f}, nil
}

func (unsyncedFile) Sync() error { return nil }

var disk = unsynced{storage.Disk}

// A site is a process with a Manager on a data directory. Its usual table is "t".
type site struct {
	*Manager
	t    testing.TB
	root string
	skew atomic.Int64 // of its clock
}

func newTable(t testing.TB, root, id string, def *table.Definition) string {
	must(delta.Create(t.Context(), disk, filepath.Join(root, id), def))
	return root
}

func newStream(t testing.TB, s Stream) string {
	return newTable(t, t.TempDir(), "t", must(s.Definition()))
}

func start(t testing.TB, fsys storage.FS, root string, opts Options) *site {
	if opts.FlushAge == 0 {
		opts.FlushAge = time.Hour
	}
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	open := func(_ context.Context, id string) (*delta.Log, error) {
		return delta.Open(fsys, filepath.Join(root, id), delta.Options{})
	}
	s := &site{t: t, root: root}
	opts.Now = func() time.Time { return time.Now().Add(time.Duration(s.skew.Load())) }
	s.Manager = New(fsys, filepath.Join(root, "wal"), open, opts)
	t.Cleanup(s.kill)
	return s
}

// kill ends the process as a signal would: nothing is flushed, and its locks go.
func (s *site) kill() {
	s.stop()
	s.background.Wait()
	for _, b := range s.buffers {
		b.close()
	}
}

// pass puts the clock forward, and waits for the flushes that are then due.
func (s *site) pass(d time.Duration) {
	s.skew.Add(int64(d))
	s.sweep(s.t.Context())
	for flushing := true; flushing; time.Sleep(time.Millisecond) {
		s.mu.Lock()
		flushing = slices.ContainsFunc(slices.Collect(maps.Values(s.buffers)), func(b *buffer) bool { return b.scheduled })
		s.mu.Unlock()
	}
}

func (s *site) postTo(id, key, body string) (Result, error) {
	r := s.Begin(s.t.Context())
	defer r.Close()
	rows := r.Rows()
	if err := rows.JSON([]byte(body)); err != nil {
		return Result{}, err
	}
	return r.Write(id, key, rows)
}

func (s *site) post(bodies ...string) (last Result) {
	s.t.Helper()
	for _, body := range bodies {
		var err error
		last, err = s.postTo("t", "", body)
		check(s.t, err)
	}
	return last
}

func (s *site) refuses(body string, want error, words string) {
	s.t.Helper()
	_, err := s.postTo("t", "", body)
	wantError(s.t, err, want, words)
}

// expect flushes, and compares the table's rows, in any order.
func (s *site) expect(want ...string) {
	s.t.Helper()
	check(s.t, s.Flush(s.t.Context(), "t"))
	got := rowsOf(s.t, s.root, "t")
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		s.t.Errorf("rows:\n got %s\nwant %s", got, want)
	}
}

func snapshot(t testing.TB, root, id string) *table.Snapshot {
	return must(must(delta.Open(disk, filepath.Join(root, id), delta.Options{})).Snapshot(t.Context(), table.ReadOptions{}))
}

func (s *site) typeOf(column string) string {
	return schema.TypeName(must(schema.Find(snapshot(s.t, s.root, "t").Schema, column)).Field.Type)
}

// rowsOf returns committed rows as JSON, without top-level nulls or arrival times.
func rowsOf(t testing.TB, root, id string) (rows []string) {
	for _, f := range snapshot(t, root, id).Files {
		check(t, readFile(t.Context(), disk, f, func(rec arrow.RecordBatch) error {
			for i := range int(rec.NumRows()) {
				row := map[string]any{}
				for c, column := range rec.Columns() {
					if name := rec.ColumnName(c); name != Arrival && column.IsValid(i) {
						row[name] = column.GetOneForMarshal(i)
					} else if name == Arrival && column.IsNull(i) {
						t.Error("a row has no time of arrival")
					}
				}
				rows = append(rows, string(must(json.Marshal(row))))
			}
			return nil
		}))
	}
	return rows
}

// holding lists the files under dir that hold some text.
func holding(t testing.TB, dir, text string) (paths []string) {
	check(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() && bytes.Contains(must(os.ReadFile(path)), []byte(text)) {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}
