package query

import (
	"slices"
	"strconv"

	"github.com/siltdb/silt/internal/table"
)

// A skim is a statement that needs few of its one table's files, or none. DuckDB
// sees that too, but only once all of them have been downloaded.
type skim struct {
	counts  bool // it needs only the number of rows
	limited bool // any rows will do, as long as there are this many:
	rows    int64
}

// has reports whether a node has no keys but these, and those that any may have.
func (n node) has(keys ...string) bool {
	for key := range n {
		if !slices.Contains(keys, key) && !slices.Contains([]string{"class", "type", "alias", "query_location", "query_location_length"}, key) {
			return false
		}
	}
	return true
}

// skimOf knows DESCRIBE t, SELECT count(*) FROM t and SELECT columns FROM t LIMIT n.
func skimOf(root node) skim {
	from, modifiers := root.child("from_table"), root.children("modifiers")
	every := func(is func(node) bool) bool {
		return !slices.ContainsFunc(root.children("select_list"), func(n node) bool { return !is(n) })
	}
	isCount := func(n node) bool {
		return n["function_name"] == "count_star" && n.has("function_name", "qualified_name", "order_bys") && n.child("order_bys").has()
	}
	isColumn := func(n node) bool {
		return (n["class"] == "STAR" || n["class"] == "COLUMN_REF") && n.has("column_names")
	}
	switch {
	case root["type"] != "SELECT_NODE" || root["aggregate_handling"] != "STANDARD_HANDLING" || len(root.child("cte_map")) > 0:
	case !root.has("cte_map", "select_list", "from_table", "aggregate_handling", "modifiers"):
	case from["show_type"] == "DESCRIBE":
		return skim{limited: from.child("query").child("from_table")["type"] == "BASE_TABLE"}
	case from["type"] != "BASE_TABLE" || !from.has("table_name", "schema_name", "catalog_name", "qualified_name", "at_clause"):
	case len(modifiers) == 0:
		return skim{counts: every(isCount)}
	case len(modifiers) == 1 && modifiers[0].has("limit") && every(isColumn):
		rows, err := strconv.ParseInt(modifiers[0].child("limit").child("literal").text("text"), 10, 64)
		return skim{limited: err == nil, rows: rows}
	}
	return skim{}
}

// skim drops the kept files that a statement can do without.
func (sc *scan) skim(s skim) {
	if slices.ContainsFunc(sc.snap.Files, func(f *table.File) bool { return f.Rows < 0 }) || len(sc.conditions) > 0 {
		return
	}
	var rows int64
	for i, k := range sc.kept {
		if s.limited && rows >= s.rows {
			sc.kept = sc.kept[:i]
			return
		}
		rows += sc.snap.Files[k].Rows
	}
	if s.counts {
		sc.kept, sc.blanks = nil, rows
	}
}
