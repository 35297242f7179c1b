package delta

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/siltdb/silt/internal/merge"
	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/table"
	tt "github.com/siltdb/silt/internal/table/tabletest"
)

func TestProcessesAppendWhileOneMerges(t *testing.T) {
	const processes, each = 4, 40
	if path := os.Getenv("SILT_TEST_TABLE"); path != "" { // This is one of the appenders.
		first, err := strconv.ParseInt(os.Getenv("SILT_TEST_FIRST_ID"), 10, 64)
		tt.Must(t, err)
		l := open(t, storage.Disk, path)
		for _, i := range tt.Range(each) {
			tt.Append(t, l, first+i)
		}
		return
	}
	l := create(t, &table.Definition{Schema: tt.IDSchema, Properties: map[string]string{propCheckpointInterval: "10"}})
	var finished atomic.Int32
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	for n := range processes {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "SILT_TEST_TABLE="+l.path, "SILT_TEST_FIRST_ID="+strconv.Itoa(n*each))
		wg.Go(func() {
			defer finished.Add(1)
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
	for last, seen := false, 0; !last; {
		last = finished.Load() == processes
		_, err := merge.Run(t.Context(), l.fsys, l, merge.Options{})
		tt.Must(t, err)
		vacuum(t, l, everything)
		ids := tt.IDs(t, tt.Snapshot(t, l))
		if len(ids) < seen || len(slices.Compact(slices.Clone(ids))) != len(ids) {
			t.Fatalf("after %d rows, the table holds %v", seen, ids)
		}
		seen = len(ids)
	}
	tt.Expect(t, reopen(t, l), tt.Range(processes*each)...)
	if n := len(tt.Snapshot(t, l).Files); n != 1 {
		t.Errorf("%d files", n)
	}
}
