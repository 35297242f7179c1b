package merge

import (
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/siltdb/silt/internal/table"
)

func TestGroups(t *testing.T) {
	const mb = 1 << 20
	explicit, roomy := policy{target: 10, ordered: true}, policy{target: 4000 * mb, ordered: true}
	for name, c := range map[string]struct {
		policy policy
		sizes  []int64
		want   [][]int
	}{
		"a lone file":            {explicit, []int64{3}, nil},
		"an exact fit":           {explicit, []int64{4, 6, 1}, [][]int{{0, 1}}},
		"none fits with another": {explicit, []int64{9, 9, 20}, nil},
		"gaps are filled":        {explicit, []int64{7, 7, 3, 3}, [][]int{{0, 3}, {1, 2}}},
		"files keep their order": {policy{target: 10}, []int64{7, 7, 3, 3}, [][]int{{1, 2}}},
		"a giant is spared":      {roomy, []int64{mb, 900 * mb, mb}, [][]int{{0, 2}}},
		"giants in turn":         {roomy, []int64{3000 * mb, 100 * mb, mb}, nil},
		"unless it is small":     {roomy, []int64{60 * mb, 1}, [][]int{{0, 1}}},
		"or dwarfs nothing":      {roomy, []int64{900 * mb, 300 * mb}, [][]int{{0, 1}}},
		"or the merge is full":   {policy{target: 4000 * mb, full: true}, []int64{900 * mb, 1}, [][]int{{0, 1}}},
		"background, too few":    {policy{target: 1000, background: true}, []int64{10, 10, 10}, nil},
		"background, one tier":   {policy{target: 1000, background: true}, []int64{100, 10, 11, 10, 10}, [][]int{{1, 2, 3, 4}}},
		"background, the target": {policy{target: 45, background: true}, slices.Repeat([]int64{10}, 9), [][]int{{0, 1, 2, 3}, {4, 5, 6, 7}}},
	} {
		if got := c.policy.groups(c.sizes); len(got)+len(c.want) > 0 && !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestBackgroundWritesNLogN(t *testing.T) {
	const writes = 20_000
	p := policy{target: math.MaxInt64 / 16, background: true}
	var sizes []int64
	var written int64
	most := 0
	for range writes {
		sizes = append(sizes, 1)
		for _, group := range p.groups(sizes) {
			sum := total(group, sizes)
			for _, i := range group {
				sizes[i] = 0
			}
			sizes[group[0]], written = sum, written+sum
		}
		sizes = slices.DeleteFunc(sizes, func(size int64) bool { return size == 0 })
		most = max(most, len(sizes))
	}
	if levels := math.Log(writes) / math.Log(3.7); float64(written) > writes*levels || most > 30 {
		t.Errorf("each byte was rewritten %.1f times, and there were up to %d files", float64(written)/writes, most)
	}
}

func spans(bounds ...string) (inputs []*input) {
	for _, b := range bounds {
		inputs = append(inputs, &input{File: &table.File{Name: b}, rows: 1, memory: 10, span: span{true, []byte(b[:1]), []byte(b[1:])}})
	}
	return inputs
}

func TestClusters(t *testing.T) {
	var got [][]string
	for _, c := range clusters(spans("ef", "ad", "bc", "de", "gk", "jm", "ll", "dd")) {
		var names []string
		for _, in := range c {
			names = append(names, in.Name)
		}
		got = append(got, names)
	}
	if want := [][]string{{"ad", "bc"}, {"dd"}, {"de"}, {"ef"}, {"gk", "jm", "ll"}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOnlyTheSurplusIsMergedBeforehand(t *testing.T) {
	for name, c := range map[string]struct {
		bounds []string
		budget load
		want   []string
	}{
		"a chain of neighbours": {[]string{"ac", "bd", "cf", "eh", "gj", "il"}, load{100, 30}, nil},
		"two, however large":    {[]string{"az", "bz"}, load{1, 1}, nil},
		"too much memory":       {[]string{"az", "bz", "cz", "dz"}, load{100, 39}, []string{"dz", "cz"}},
		"too many files":        {[]string{"az", "bz", "cz", "dz", "ez", "fz"}, load{4, 1000}, []string{"fz", "ez", "dz"}},
		"a pile in a chain":     {[]string{"ac", "bh", "dh", "eh", "fj", "ik", "kl"}, load{3, 1000}, []string{"fj", "eh"}},
	} {
		inputs := spans(c.bounds...)
		for i, in := range inputs {
			in.Size = int64(len(inputs) - i)
		}
		surplus, rest := cluster(inputs).surplus(c.budget)
		var got []string
		for _, in := range surplus {
			got = append(got, in.Name)
		}
		if !slices.Equal(got, c.want) || len(surplus)+len(rest) != len(inputs) {
			t.Errorf("%s: got %v and %d others, want %v", name, got, len(rest), c.want)
		}
	}
	if parts := cluster(spans("az", "bz", "cz", "dz")).batches(load{100, 30}); len(parts) != 2 || len(parts[0]) != 3 {
		t.Errorf("a pile of four was cut into %d parts", len(parts))
	}
}
