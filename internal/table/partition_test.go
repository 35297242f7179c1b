package table

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

func TestNamesRiseUnderAFrozenClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		last := ""
		for range 5000 {
			name := NewFileName()
			if name <= last {
				t.Fatalf("%s follows %s", name, last)
			}
			last = name
		}
	})
}

func FuzzPartitionDirectory(f *testing.F) {
	for _, seed := range []string{"a b", "x/y", "..", "é", "", "100%", "a=b", nullValue, "\x00\xff"} {
		f.Add(".k"+seed, seed)
	}
	f.Fuzz(func(t *testing.T, column, text string) {
		values := []Value{{Column: column, Text: text}, {Column: "z", Null: true}}
		p, err := NewPartition("2026-01-31", values)
		if err != nil || column == "" {
			return
		}
		if !filepath.IsLocal(p.Dir) || strings.Count(p.Dir, "/") != 3 || strings.Contains(p.Dir, "/.") || !slices.Equal(ParseDir(p.Dir), values) {
			t.Errorf("%v is in %q, which reads as %v", values, p.Dir, ParseDir(p.Dir))
		}
	})
}
