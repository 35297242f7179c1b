package parquetfile

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, kind error, mention string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), mention) {
		t.Errorf("got error %v; want %q, with a mention of %q", err, kind, mention)
	}
}

func equal(t testing.TB, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func tempPath(t testing.TB) string { return filepath.Join(t.TempDir(), "x.parquet") }

func written[T any](t testing.TB, rows []T, opts ...Option) string {
	t.Helper()
	path := tempPath(t)
	must(t, Write(path, rows, opts...))
	return path
}

func read[T any](t testing.TB, path string) []T {
	t.Helper()
	rows, err := Read[T](path)
	must(t, err)
	return rows
}

func open(t testing.TB, path string) *File {
	t.Helper()
	f, err := Open(path)
	must(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func inMemory(t testing.TB, data []byte) *File {
	t.Helper()
	f, err := NewFile(bytes.NewReader(data), int64(len(data)))
	must(t, err)
	return f
}

func contents(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func mustSchema(t testing.TB, fields ...Field) *Schema {
	t.Helper()
	s, err := NewSchema(fields)
	must(t, err)
	return s
}

// of is a row of one column, v.
type of[V any] struct {
	V V `parquet:"v"`
}

func rowsOf[V any](values ...V) []of[V] {
	rows := make([]of[V], len(values))
	for i, v := range values {
		rows[i].V = v
	}
	return rows
}
