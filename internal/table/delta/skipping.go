package delta

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltdb/silt/internal/schema"
)

// These properties advertise columns to other engines, for skipping files.
// deltalake takes a missing bound of an advertised column for a bound that no
// row meets, and loses the file's rows. So Silt advertises only columns that
// every live file describes. It records statistics for others too, and uses them.
const (
	propStatsColumns = "delta.dataSkippingStatsColumns"
	propStatsCount   = "delta.dataSkippingNumIndexedCols"
)

// How many leading columns are advertised, which is Delta's default, and how many
// get statistics. The columns of the order and the time count among both.
const (
	advertisedColumns = 32
	describedColumns  = 64
)

var (
	plainName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	listItem  = regexp.MustCompile("(?:[^,`]|`[^`]*`)+")
)

// item spells a leaf as the list of columns does.
func (c leaf) item() string {
	names := slices.Clone(c.path)
	for i, name := range names {
		if !plainName.MatchString(name) {
			names[i] = "`" + strings.ReplaceAll(name, "`", "``") + "`"
		}
	}
	return strings.Join(names, ".")
}

// bare is equal for items that name one column.
func bare(item string) string { return schema.Fold(strings.ReplaceAll(item, "`", "")) }

func (c leaf) bare() string { return bare(strings.Join(c.path, ".")) }

// skippable reports whether other engines keep bounds for the leaf's type.
func (c leaf) skippable() bool { return c.typ.ID() != arrow.BOOL && c.typ.ID() != arrow.BINARY }

// advertised lists the columns that other engines now rely on.
func (m *meta) advertised() (items []string) {
	if list := m.Configuration[propStatsColumns]; list != "" {
		for _, item := range listItem.FindAllString(list, -1) {
			items = append(items, strings.TrimSpace(item))
		}
		return items
	}
	count, err := strconv.Atoi(m.Configuration[propStatsCount])
	if err != nil {
		count = advertisedColumns
	}
	for i, c := range m.leaves {
		if (i < count || count < 0) && c.skippable() {
			items = append(items, c.item())
		}
	}
	return items
}

// worthAdvertising leaves out floats, since bounds ignore NaN, which engines take
// for the greatest number; and names in quotes, on which they disagree.
func (m *meta) worthAdvertising() (items []string) {
	for _, c := range m.leading(advertisedColumns, nil) {
		if item := c.item(); c.skippable() && !arrow.IsFloating(c.typ.ID()) && !strings.Contains(item, "`") {
			items = append(items, item)
		}
	}
	return items
}

// leading returns the first n leaves, those of the order and the time, and those
// among items.
func (m *meta) leading(n int, items []string) (leaves []leaf) {
	if len(m.leaves) <= n {
		return m.leaves
	}
	wanted := map[string]bool{schema.Fold(m.def.TimeColumn): true}
	for _, key := range m.def.Order {
		wanted[schema.Fold(key.Column)] = true
	}
	for _, item := range items {
		wanted[bare(item)] = true
	}
	for i, c := range m.leaves {
		if i < n || wanted[c.key] || wanted[c.bare()] {
			leaves = append(leaves, c)
		}
	}
	return leaves
}

// advertise returns m with just these items advertised, less the unbounded
// leaves: m itself if that is so already.
func (m *meta) advertise(items []string, unbounded []leaf) (*meta, error) {
	for _, c := range unbounded {
		items = slices.DeleteFunc(items, func(item string) bool { return bare(item) == c.bare() })
	}
	if slices.Equal(items, m.advertised()) {
		return m, nil
	}
	if len(items) == 0 { // An empty list would mean the default.
		return m.configure(map[string]string{propStatsColumns: "", propStatsCount: "0"})
	}
	return m.configure(map[string]string{propStatsColumns: strings.Join(items, ","), propStatsCount: ""})
}
