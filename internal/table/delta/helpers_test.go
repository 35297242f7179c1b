package delta

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/table"
	tt "github.com/siltdb/silt/internal/table/tabletest"
)

// A clock runs with the real one, and can be put forward.
type clock struct{ ahead atomic.Int64 }

func (c *clock) now() time.Time       { return time.Now().Add(time.Duration(c.ahead.Load())) }
func (c *clock) pass(d time.Duration) { c.ahead.Add(int64(d)) }

// newTable creates a table of ids, with properties given as keys and values.
func newTable(t testing.TB, properties ...string) (*Log, *clock) {
	t.Helper()
	def := &table.Definition{Schema: tt.IDSchema, Properties: map[string]string{}}
	for i := 0; i < len(properties); i += 2 {
		def.Properties[properties[i]] = properties[i+1]
	}
	l := create(t, def)
	c := &clock{}
	l.opts.Now = c.now
	return l, c
}

func create(t testing.TB, def *table.Definition) *Log {
	t.Helper()
	l, err := Create(t.Context(), tt.Quick, filepath.Join(t.TempDir(), "table"), def)
	tt.Must(t, err)
	return l
}

func open(t testing.TB, fsys storage.FS, path string) *Log {
	t.Helper()
	l, err := Open(fsys, path, Options{})
	tt.Must(t, err)
	return l
}

// reopen returns another Log on the same table and clock.
func reopen(t testing.TB, l *Log) *Log {
	t.Helper()
	other := open(t, l.fsys, l.path)
	other.opts.Now = l.opts.Now
	return other
}

func write(t testing.TB, l *Log, columns, rows string) error {
	t.Helper()
	return tt.Commit(t.Context(), l.fsys, l, tt.Record(t, columns, rows), table.Change{})
}

// removal is a change that removes the files at these places in a new snapshot.
func removal(t testing.TB, l *Log, op table.Op, places ...int) *table.Change {
	t.Helper()
	snap := tt.Snapshot(t, l)
	change := &table.Change{Op: op, Base: snap.Version}
	for _, i := range places {
		change.Remove = append(change.Remove, snap.Files[i])
	}
	return change
}

func vacuum(t testing.TB, l *Log, opts VacuumOptions) *VacuumReport {
	t.Helper()
	report, err := l.Vacuum(t.Context(), opts)
	tt.Must(t, err)
	return report
}

var everything = VacuumOptions{Retain: new(time.Duration)}

func wantError(t testing.TB, err, want error, words ...string) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not say %q", err, word)
		}
	}
}

func onDisk(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func contents(t testing.TB, l *Log, name string) string {
	t.Helper()
	data, err := os.ReadFile(l.abs(name))
	tt.Must(t, err)
	return string(data)
}
