package folder

import (
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/siltdb/silt/internal/storage/crashfs"
)

// Whatever is taken for a manifest names only files beside it, and can be written again.
func FuzzManifest(f *testing.F) {
	f.Add(`{"generation": 2, "files": ["a.parquet"], "sort_order": [{"column": "ts", "descending": true}], "theirs": [1e999]}`)
	f.Add(`{"files": [], "temporary": true, "garbage": [{"name": "b", "size": 1, "mtime": "2026-01-31T12:00:00Z"}]}`)
	f.Add(`{"files": ["../a"]}`)
	f.Add(`{"files": ["a"], "Temporary": true, "garbage": [{"name": "b"}], "Garbage": []}`)
	f.Fuzz(func(t *testing.T, text string) {
		m, err := parseManifest([]byte(text))
		if err != nil || m.Generation == math.MaxInt64 || strings.Contains(text, "new") {
			return
		}
		dir := t.TempDir()
		for _, name := range m.Files {
			if filepath.Dir(filepath.Join(dir, name)) != dir {
				t.Errorf("%q leaves the directory", name)
			}
		}
		m.Files = append(m.Files, "new")
		fsys := crashfs.New(t, dir)
		if err := m.write(fsys, dir); err != nil {
			t.Fatal(err)
		}
		again, err := readManifest(fsys, dir)
		if err != nil || !slices.Equal(again.Files, m.Files) || len(again.Garbage) != len(m.Garbage) || again.Temporary != m.Temporary {
			t.Errorf("wrote %+v, and read %+v, %v", m, again, err)
		}
	})
}
