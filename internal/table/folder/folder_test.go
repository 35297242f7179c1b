package folder_test

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/siltdb/silt/internal/schema"
	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/table"
	"github.com/siltdb/silt/internal/table/folder"
	. "github.com/siltdb/silt/internal/table/tabletest" //nolint:staticcheck // It is a vocabulary for tests.
	"github.com/siltdb/silt/internal/table/tracked"
	"github.com/siltdb/silt/parquetfile"
)

type row struct {
	ID *int64 `parquet:"id"`
}

// put writes a file as another program would.
func put(t *testing.T, path string, ids ...int64) {
	t.Helper()
	var rows []row
	for _, id := range ids {
		rows = append(rows, row{&id})
	}
	temp := filepath.Join(t.TempDir(), "f")
	Must(t, parquetfile.Write(temp, rows))
	data, err := os.ReadFile(temp)
	Must(t, err)
	putText(t, path, string(data))
}

func putText(t *testing.T, path, text string) {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(path), 0o777))
	Must(t, os.WriteFile(path, []byte(text), 0o666))
}

func open(t *testing.T, path string, opts folder.Options) *folder.Log {
	t.Helper()
	log, err := folder.Open(storage.Disk, path, opts)
	Must(t, err)
	return log
}

func names(t *testing.T, dir string) (all []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	Must(t, err)
	for _, e := range entries {
		all = append(all, e.Name())
	}
	return all
}

func manifest(t *testing.T, dir string) (m map[string]any) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, "manifest.json"))
	Must(t, err)
	Must(t, json.Unmarshal(data, &m))
	return m
}

func TestManifestIsTheAuthority(t *testing.T) {
	dir := t.TempDir()
	log := open(t, dir, folder.Options{})
	put(t, dir+"/a.parquet", 1, 2)
	put(t, dir+"/b.parquet", 3, 4)
	put(t, dir+"/merged.parquet", 1, 2, 3, 4)
	Expect(t, log, 1, 1, 2, 2, 3, 3, 4, 4)
	putText(t, dir+"/manifest.json", `{"generation": 1, "files": ["a.parquet"]}`)
	Expect(t, log, 1, 2)
	putText(t, dir+"/manifest.json", `{"generation": 2, "files": ["merged.parquet"]}`)
	Expect(t, log, 1, 2, 3, 4)
	if strays := Snapshot(t, log).Strays; len(strays) != 2 || strays[0].Accounted {
		t.Errorf("strays: %+v", strays)
	}
	putText(t, dir+"/manifest.json", `{"generation": 3, "files": []}`)
	Expect(t, log)
}

func TestMalformedManifestsNeverFallBack(t *testing.T) {
	for _, text := range []string{
		``, `{`, `[]`, `null`, `{"generation": 1}`, `{"generation": "x", "files": []}`, `{"generation": -1, "files": []}`,
		`{"files": "a.parquet"}`, `{"files": [null]}`, `{"files": ["/etc/passwd"]}`, `{"files": ["sub/a.parquet"]}`, `{"files": ["sub\\a.parquet"]}`,
		`{"files": ["."]}`, `{"files": [".."]}`, `{"files": ["a.parquet", "a.parquet"]}`, `{"files": ["missing.parquet"]}`, `{"files": ["sub"]}`,
		`{"files": [], "garbage": [{"name": "../a.parquet"}]}`, `{"files": ["a.parquet"], "garbage": [{"name": "a.parquet"}]}`,
	} {
		dir := t.TempDir()
		put(t, dir+"/a.parquet", 1)
		put(t, dir+"/sub/a.parquet", 2)
		putText(t, dir+"/manifest.json", text)
		log := open(t, dir, folder.Options{})
		_, readErr := log.Snapshot(t.Context(), table.ReadOptions{})
		for _, err := range []error{readErr, Commit(t.Context(), storage.Disk, log, Rows(3), table.Change{})} {
			if !errors.Is(err, table.ErrDamaged) || !strings.Contains(err.Error(), dir+"/manifest.json") {
				t.Errorf("%s: got %v", text, err)
			}
		}
	}
}

func TestFoundManifestStaysAndRises(t *testing.T) {
	dir := t.TempDir()
	put(t, dir+"/a.parquet", 1)
	put(t, dir+"/unlisted.parquet", 99)
	putText(t, dir+"/manifest.json", `{"generation": 7, "files": ["a.parquet"], "owner": {"n": 12345678901234567890}}`)
	log := open(t, dir, folder.Options{})
	last := 7.0
	for _, change := range []func(){
		func() { Append(t, log, 2) },
		func() { Must(t, Merge(t.Context(), storage.Disk, log)) },
		func() { Append(t, log, 3) },
	} {
		change()
		Must(t, log.Tidy(t.Context()))
		m := manifest(t, dir)
		if m["generation"].(float64) <= last || m["temporary"] != nil || m["garbage"] != nil {
			t.Errorf("after generation %v: %v", last, m)
		}
		last = m["generation"].(float64)
	}
	Expect(t, log, 1, 2, 3)
	if data, _ := os.ReadFile(dir + "/manifest.json"); !strings.Contains(string(data), "12345678901234567890") {
		t.Errorf("an unknown key was changed: %s", data)
	}
	if !slices.Contains(names(t, dir), "unlisted.parquet") {
		t.Error("a file that Silt cannot account for was deleted")
	}
}

func TestManifestGoesUnlessKept(t *testing.T) {
	for keep, want := range map[bool]int{false: 1, true: 2} {
		dir := t.TempDir()
		log := open(t, dir, folder.Options{DataDir: true, KeepManifest: keep})
		Append(t, log, 1)
		Append(t, log, 2)
		Must(t, Merge(t.Context(), storage.Disk, log))
		if got := names(t, dir+"/data"); len(got) != want || len(names(t, dir+"/tmp")) > 0 {
			t.Errorf("keep %t: %v", keep, got)
		}
	}
}

func TestWhatIsNotData(t *testing.T) {
	dir := t.TempDir()
	log := open(t, dir, folder.Options{})
	for _, name := range []string{"a.parquet.tmp", "_SUCCESS", ".a.parquet.crc", ".hidden/a.parquet", "_temporary/0/a.parquet", "_a.parquet"} {
		putText(t, filepath.Join(dir, name), "junk")
	}
	Expect(t, log)
	put(t, dir+"/_k=1/a.parquet", 1)
	put(t, dir+"/out.parquet/part-0.parquet", 2)
	Expect(t, log, 1, 2)

	if _, err := folder.Open(storage.Disk, dir+"/typo", folder.Options{}); !errors.Is(err, table.ErrNotFound) {
		t.Errorf("a missing path: %v", err)
	}
	Expect(t, open(t, dir+"/new", folder.Options{DataDir: true}))
}

type unreadable struct {
	storage.FS
	dir string
}

func (u unreadable) ReadDir(path string) ([]fs.DirEntry, error) {
	if path == u.dir {
		return nil, &fs.PathError{Op: "open", Path: path, Err: syscall.EACCES}
	}
	return u.FS.ReadDir(path)
}

func TestUnreadableDirectoryIsAnError(t *testing.T) {
	dir := t.TempDir()
	put(t, dir+"/k=1/a.parquet", 1)
	log, err := folder.Open(unreadable{storage.Disk, dir + "/k=1"}, dir, folder.Options{})
	Must(t, err)
	if _, err := log.Snapshot(t.Context(), table.ReadOptions{}); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("got %v", err)
	}
	Must(t, os.Symlink(dir, dir+"/k=1/loop"))
	if _, err := open(t, dir, folder.Options{}).Snapshot(t.Context(), table.ReadOptions{}); err == nil || !strings.Contains(err.Error(), "loop") {
		t.Errorf("a cycle gave %v", err)
	}
}

// pinnedMerge merges two files under a reader, which leaves them as garbage.
func pinnedMerge(t *testing.T) (dir string, log *folder.Log, reader *table.Snapshot) {
	dir = t.TempDir()
	put(t, dir+"/a.parquet", 1)
	put(t, dir+"/b.parquet", 2)
	log = open(t, dir, folder.Options{})
	reader, err := log.Snapshot(t.Context(), table.ReadOptions{Pin: true})
	Must(t, err)
	Must(t, Merge(t.Context(), storage.Disk, log))
	Expect(t, log, 1, 2)
	return dir, log, reader
}

func TestOverlappingReadersDoNotPutOffDeletion(t *testing.T) {
	dir, log, first := pinnedMerge(t)
	Must(t, log.Tidy(t.Context()))
	if ids := IDs(t, first); !slices.Equal(ids, []int64{1, 2}) {
		t.Errorf("the first reader got %v", ids)
	}
	second, err := log.Snapshot(t.Context(), table.ReadOptions{Pin: true})
	Must(t, err)
	defer second.Release()
	first.Release()
	Append(t, log, 3) // The next writer finishes the job.
	if got := names(t, dir); len(got) != 2 {
		t.Errorf("left: %v", got)
	}
}

func TestTemporaryManifestHidesNoOtherFile(t *testing.T) {
	dir, log, reader := pinnedMerge(t)
	put(t, dir+"/dropped.parquet", 3)
	put(t, dir+"/a.parquet", 4, 5) // New rows, under a name that is garbage.
	Expect(t, log, 1, 2, 3, 4, 5)
	reader.Release()
	Must(t, log.Tidy(t.Context()))
	Expect(t, log, 1, 2, 3, 4, 5)
}

func TestACopyWithGarbageDoesNotMiscount(t *testing.T) {
	dir, _, reader := pinnedMerge(t)
	defer reader.Release()
	copied := t.TempDir()
	Must(t, os.CopyFS(copied, os.DirFS(dir)))
	Must(t, os.Chtimes(copied+"/a.parquet", time.Time{}, time.Now().Add(time.Hour)))
	log := open(t, copied, folder.Options{})
	Must(t, log.Tidy(t.Context()))
	Expect(t, log, 1, 2)
	if !slices.Contains(names(t, copied), "a.parquet") {
		t.Error("a file that may have been rewritten was deleted")
	}
}

func TestTooManyFilesToPin(t *testing.T) {
	dir := t.TempDir()
	log := open(t, dir, folder.Options{DataDir: true})
	for id := range int64(40) {
		Append(t, log, id)
	}
	var limit syscall.Rlimit
	Must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	Must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 64, Max: limit.Max}))
	reader, err := log.Snapshot(t.Context(), table.ReadOptions{Pin: true})
	Must(t, errors.Join(err, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)))
	if _, err := storage.TryLock(storage.Disk, dir+"/data", storage.Exclusive); !errors.Is(err, storage.ErrLocked) {
		t.Errorf("writers are not kept out: %v", err)
	}
	reader.Release()
	Append(t, log, 40)
	Expect(t, log, Range(41)...)
}

func TestTrackedTablesAreRefused(t *testing.T) {
	for marker, file := range map[string]string{
		"_spark_metadata": "0", ".hoodie": "hoodie.properties", "metadata": "v1.metadata.json", "_delta_log": "00000000000000000000.json",
	} {
		lake := t.TempDir()
		put(t, lake+"/t/k=1/a.parquet", 1)
		putText(t, filepath.Join(lake, "t", marker, file), "{}")
		Must(t, os.Symlink(lake+"/t/k=1", lake+"/.link"))
		for _, path := range []string{lake, lake + "/t/k=1", lake + "/.link"} {
			_, err := open(t, path, folder.Options{}).Snapshot(t.Context(), table.ReadOptions{ListOnly: true})
			if !errors.Is(err, tracked.ErrTracked) || !strings.Contains(err.Error(), marker) {
				t.Errorf("%s, from %s: %v", marker, path, err)
			}
		}
	}
}

func TestTheLayoutNeverHidesFiles(t *testing.T) {
	dir := t.TempDir()
	put(t, dir+"/a.parquet", 1)
	if err := Commit(t.Context(), storage.Disk, open(t, dir, folder.Options{DataDir: true}), Rows(2), table.Change{}); !errors.Is(err, table.ErrUnsupported) {
		t.Errorf("got %v", err)
	}
	log := open(t, dir, folder.Options{})
	Append(t, log, 2)
	Expect(t, log, 1, 2)
	if got := names(t, dir); len(got) != 2 {
		t.Errorf("the tree has %v", got)
	}
}

func TestFirstCommitDecidesANewColumn(t *testing.T) {
	dir := t.TempDir()
	one, other := open(t, dir, folder.Options{DataDir: true}), open(t, dir, folder.Options{DataDir: true})
	Append(t, one, 1)
	slow, err := Stage(t.Context(), storage.Disk, one, Record(t, "id Int64, v String", `[{"id": 2, "v": "x"}]`))
	Must(t, err)
	defer slow.Close()
	Must(t, Commit(t.Context(), storage.Disk, other, Record(t, "id Int64, v Bool", `[{"id": 3, "v": true}]`), table.Change{}))
	if err := slow.Commit(t.Context(), table.Change{}); !errors.Is(err, schema.ErrTypeChanged) {
		t.Errorf("got %v", err)
	}
	Expect(t, one, 1, 3)

	// A table made anew at the path owes nothing to the old one.
	Must(t, os.RemoveAll(dir+"/data"))
	Must(t, Commit(t.Context(), storage.Disk, other, Record(t, "id String", `[{"id": "x"}]`), table.Change{}))
	if err := Commit(t.Context(), storage.Disk, one, Rows(4), table.Change{}); !errors.Is(err, schema.ErrTypeChanged) {
		t.Errorf("got %v", err)
	}
}
