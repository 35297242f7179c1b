package engine_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/siltdb/silt/internal/engine"
)

var filesRead = regexp.MustCompile(`reading (\d+ of \d+) files`)

func TestExplainShowsSkippedFiles(t *testing.T) {
	e := open(t, t.TempDir())
	ask(t, e, `CREATE TABLE t PARTITIONED BY (p) AS SELECT range AS p, range * 10 AS n, range::UBIGINT AS u, range::DOUBLE AS f,
		'k' || range AS k, {x: range} AS s, nullif(range, 0) AS z, TIMESTAMP '2020-01-01' + to_days(range::INT) AS ts,
		now() - to_hours(range) AS recent FROM range(4)`)
	day := time.Date(2020, 1, 3, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		sql, want string
		args      []any
	}{
		{sql: "t", want: "4"},
		{sql: "t WHERE p = 1", want: "1"},
		{sql: "t WHERE p <> 1", want: "3"},
		{sql: "t WHERE n > 100", want: "0"},
		{sql: "t x WHERE 15 < x.n AND k <= 'k2'", want: "1"},
		{sql: "t WHERE u IN (0, 3) OR s.x BETWEEN 1 AND 1.5", want: "3"},
		{sql: "t WHERE z IS NULL", want: "1"},
		{sql: "t WHERE z IS NOT NULL", want: "3"},
		{sql: "t WHERE f < 1.5", want: "2"},
		{sql: "t WHERE f > 1.5", want: "4"}, // Any of them may hold a NaN.
		{sql: "t WHERE ts >= '2020-01-03T00:00:01Z'", want: "1"},
		{sql: "t WHERE ts < DATE '2020-01-01' + INTERVAL 1 DAY", want: "1"},
		{sql: "t WHERE ts = TIMESTAMP WITH TIME ZONE '2020-01-02 01:00:00+01'", want: "1"},
		{sql: "t WHERE recent > now() - INTERVAL 30 MINUTE", want: "1"},
		{sql: "t WHERE recent > current_timestamp - INTERVAL '90 minutes'", want: "2"},
		{sql: "t WHERE n >= ? AND ts <= ?", want: "2", args: []any{10, day}},
		{sql: "t a JOIN t b ON a.k < b.k WHERE a.p = 0 AND b.p > 1", want: "1 2"},
		{sql: "t a LEFT JOIN t b ON a.k < b.k WHERE a.p = 0 AND b.z IS NULL", want: "1 4"},
	} {
		var got []string
		for _, m := range filesRead.FindAllStringSubmatch(ask(t, e, "EXPLAIN FROM "+c.sql, c.args...), -1) {
			got = append(got, strings.TrimSuffix(m[1], " of 4"))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: read %v files, want %s", c.sql, got, c.want)
		}
	}
}

// pruneColumns gives values that a column holds, and others to compare it with.
var pruneColumns = []struct {
	name, kind     string
	values, others []string
	args           []any
}{
	{"p", "VARCHAR", []string{"'a'", "'b'", "'NULL'"}, []string{"'ab'", "''"}, []any{"a"}},
	{"q", "BIGINT", []string{"-1", "7"}, []string{"'7'", "6.5", "'6.5'"}, []any{7, 6.6}},
	{"n", "BIGINT", []string{"-3", "0", "2", "9007199254740993"}, []string{"1.5", "'1.5'", "'2'", "9007199254740992e0"}, []any{2, 1.5, 2.0, "2"}},
	{"u", "UBIGINT", []string{"0", "9223372036854775808", "18446744073709551615"}, []string{"-1", "1"}, []any{uint64(1) << 63}},
	{"d", "DECIMAL(9,2)", []string{"-0.01", "1.10", "5"}, []string{"1.104", "'1.104'", "1.1e0"}, []any{1.104, 5}},
	{"f", "DOUBLE", []string{"-0.0", "0.1", "3", "'NaN'", "'-inf'"}, []string{"0", "1e300"}, []any{0.1, 3}},
	{"g", "FLOAT", []string{"0.1", "1.1", "'NaN'"}, []string{"0.1::DOUBLE", "1.10000001"}, []any{1.1}},
	{"k", "VARCHAR", []string{"''", "'B'", "'a'", "'é'", "repeat('z', 300)"}, []string{"'b' COLLATE nocase", "'zz'"}, []any{"é"}},
	{"b", "BOOLEAN", []string{"true", "false"}, []string{"'t'"}, []any{true}},
	{"day", "DATE", []string{"'2026-01-30'", "DATE '2026-01-31'"}, []string{"'2026-01-31 12:00:00'", "TIMESTAMP '2026-01-30 12:00:00'", "now()"},
		[]any{time.Date(2026, 1, 31, 3, 0, 0, 0, time.FixedZone("", 5*3600))}},
	{"ts", "TIMESTAMPTZ", []string{"'2026-01-31'", "'2026-01-31 00:00:00.000999'", "TIMESTAMPTZ '2026-01-31 01:00:00+02'"},
		[]string{"TIMESTAMP '2026-01-31 02:00:00+02'", "'2026-01-31 00:00:00.0009994'", "DATE '2026-01-30' + INTERVAL 23 HOUR"},
		[]any{time.Date(2026, 1, 31, 0, 0, 0, 999_400, time.UTC)}},
}

type conditions struct {
	*rand.Rand
	args []any
}

func pick[T any](r *rand.Rand, items []T) T { return items[r.IntN(len(items))] }

func (g *conditions) next(labels []string, depth int) string {
	if depth > 0 && g.IntN(3) == 0 {
		return fmt.Sprintf(pick(g.Rand, []string{"(%s AND %s)", "(%s OR %s)", "(%s AND NOT %s)"}), g.next(labels, depth-1), g.next(labels, depth-1))
	}
	c := pick(g.Rand, pruneColumns)
	column := pick(g.Rand, labels) + c.name
	value := func() string {
		if g.IntN(5) == 0 {
			g.args = append(g.args, pick(g.Rand, c.args))
			return "?"
		}
		return pick(g.Rand, pick(g.Rand, [][]string{c.values, c.others}))
	}
	switch op := pick(g.Rand, []string{"=", "<>", "<", "<=", ">", ">="}); g.IntN(8) {
	case 0:
		return column + pick(g.Rand, []string{" IS NULL", " IS NOT NULL"})
	case 1:
		return fmt.Sprintf("%s IN (%s, %s)", column, value(), value())
	case 2:
		return fmt.Sprintf("%s BETWEEN %s AND %s", column, value(), value())
	case 3:
		return fmt.Sprintf("%s %s %s", value(), op, column)
	default:
		return fmt.Sprintf("%s %s %s", column, op, value())
	}
}

// Pruning does not look inside a function, so coalesce turns it off.
func TestPruningChangesNoAnswer(t *testing.T) {
	dir := t.TempDir()
	e, r := open(t, dir), rand.New(rand.NewPCG(4, 2026))
	var declared []string
	for _, c := range pruneColumns {
		declared = append(declared, c.name+" "+c.kind)
	}
	ask(t, e, "CREATE TABLE t (id INT, "+strings.Join(declared, ", ")+") PARTITIONED BY (p, q)")
	var rows []string
	for id := range 20 {
		row := fmt.Sprint(id)
		for _, c := range pruneColumns {
			row += ", " + pick(r, append([]string{"NULL"}, c.values...))
		}
		rows = append(rows, "("+row+")")
	}
	ask(t, e, "INSERT INTO t VALUES "+strings.Join(rows, ", "))
	ask(t, e, "COPY t TO '"+dir+"/folder' (FORMAT parquet, PARTITION_BY (p, q))")

	for i := range 100 {
		table := pick(r, []string{"t", "'" + dir + "/folder'"})
		from, sum, labels := table+" a", "a.id", []string{"", "a."}
		if i%3 == 0 {
			from += pick(r, []string{" JOIN ", " LEFT JOIN ", " RIGHT JOIN ", " FULL JOIN "}) + table + " z" +
				pick(r, []string{" ON a.id = z.id + 3", " USING (b)"})
			sum, labels = "a.id, z.id", []string{"a.", "z."}
		}
		g := &conditions{Rand: r}
		where := g.next(labels, 2)
		sql := fmt.Sprintf("SELECT count(*), sum(hash(%s)) FROM %s WHERE ", sum, from)
		var want strings.Builder
		err := e.Export(t.Context(), engine.Request{SQL: sql + "coalesce(" + where + ", false)", Args: g.args}, &want, "csv")
		if err != nil {
			t.Fatalf("%s: %v", where, err)
		}
		if got := ask(t, e, sql+where, g.args...); !strings.HasSuffix(want.String(), "\n"+got+"\n") {
			t.Errorf("%s %v: got %s, want %s", sql+where, g.args, got, &want)
		}
	}
}
