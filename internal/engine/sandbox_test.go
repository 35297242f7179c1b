package engine_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/siltdb/silt/internal/engine"
	"github.com/siltdb/silt/internal/query"
)

func TestSandboxRefuses(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	must(t, os.WriteFile("notes.csv", []byte("a\nhidden\n"), 0o666))
	e := open(t, "data")
	writeParquet(t, e, "folder/1.parquet", "SELECT 'hidden' AS a")
	ask(t, e, `CREATE DATABASE other; CREATE TABLE other.public.secret AS SELECT 'hidden' AS a; CREATE TABLE t AS SELECT 'mine' AS a;
		CREATE FUNCTION peek() AS (SELECT a FROM read_csv('notes.csv')); CREATE FUNCTION nested() AS peek();
		CREATE FUNCTION theirs() AS TABLE FROM other.public.secret; CREATE FUNCTION setting() AS current_setting('temp_directory')`)
	for _, sql := range []string{
		"FROM './folder'", "FROM './notes.csv'", "FROM './missing'", "DESCRIBE './folder'", "FROM './folder' AT (VERSION => 0)",
		"FROM read_csv('notes.csv')", "FROM read_parquet('data/*/data/*.parquet')", "FROM glob('data/*')", "FROM read_text('data/catalog.db')",
		"FROM other.public.secret", "FROM missing.public.t", "FROM other.system.tables", "FROM other.information_schema.columns",
		"FROM duckdb_settings()", "FROM query('SELECT 1')", "FROM query_table('notes.csv')", "FROM histogram('notes.csv', a)",
		"SELECT current_setting('allowed_directories')", "SELECT ('temp_directory').CURRENT_SETTING()", "SELECT pg_catalog.pg_get_viewdef(1)",
		"SELECT json_serialize_plan('FROM t')", "SELECT [current_setting(x) FOR x IN ['threads']]",
		"FROM t AT (VERSION => length(current_setting('threads')))",
		"FROM (SHOW ALL TABLES)", "WITH threads AS (SELECT 1) FROM (SHOW threads)", "FROM (SHOW TABLES FROM other)", "SET threads = 1", "PRAGMA database_list", "CALL duckdb_settings()", "USE other",
		"ATTACH 'x.db'", "LOAD json", "EXPORT DATABASE 'out'", "CHECKPOINT", "EXPLAIN ANALYZE FROM t", "EXPLAIN (FORMAT json, ANALYZE) FROM t",
		"COPY t TO 'out.csv'", "EXPLAIN COPY t TO 'out.csv'", "WITH x AS (COPY (SELECT 1) TO 'out.csv') SELECT 1", "WITH x AS (DELETE FROM t) SELECT 1",
		"SELECT 1; SELECT 2", "DROP TABLE t; SELECT 1", "SELECT E'\\''; DROP TABLE t; --'",
		"WITH x AS (FROM './folder') SELECT 1", `WITH "notes.csv" AS (FROM 'notes.csv') FROM "notes.csv"`,
		"WITH duckdb_views AS (SELECT 1) FROM duckdb_views", "PIVOT t ON a IN (FROM './folder')", "PIVOT t ON a USING max(current_setting('threads'))",
		"SELECT peek()", "SELECT nested()", "FROM theirs()", "SELECT setting()", "CREATE FUNCTION f() AS nested()",
		"INSERT INTO t FROM './folder'", "INSERT INTO './folder' VALUES ('x')", "INSERT INTO other.public.secret VALUES ('x')",
		"INSERT INTO t WITH x AS (COPY (SELECT 1) TO 'out.csv') SELECT 'x'", "UPDATE t SET a = peek()", "DELETE FROM t USING './folder'",
		"CREATE TABLE u AS FROM other.public.secret", "CREATE TABLE other.public.u (a INT)", "ALTER TABLE t RENAME TO other.public.t",
		"DROP TABLE IF EXISTS other.public.secret", "UNDROP TABLE other.public.u", "TRUNCATE other.public.secret", "OPTIMIZE './folder'",
		"CREATE SCHEMA other.s", "CREATE DATABASE third", "DROP DATABASE other CASCADE", "VACUUM DATABASE other", "VACUUM TABLE './folder'",
	} {
		_, err := e.Exec(t.Context(), engine.Request{SQL: sql, Sandbox: true})
		if engine.Classify(err) != engine.Forbidden || strings.Contains(err.Error(), dir) {
			t.Errorf("%s: got %v", sql, err)
		}
	}
	expect(t, e, "FROM t UNION ALL FROM other.public.secret UNION ALL FROM glob('out*')", "mine\nhidden")
}

func TestSandboxIsNotToldOfPaths(t *testing.T) {
	dir := t.TempDir()
	link := filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(dir, link))
	e := open(t, link)
	ask(t, e, "CREATE TABLE t AS FROM range(1000)")
	files, _ := filepath.Glob(dir + "/*/data/*.parquet")
	tell := func(sql string) (string, error) {
		var out strings.Builder
		err := e.Export(t.Context(), engine.Request{SQL: sql, Sandbox: true}, &out, query.CSV)
		if err != nil {
			out.WriteString(err.Error())
		}
		if strings.Contains(out.String(), dir) || strings.Contains(out.String(), link) {
			t.Errorf("%s: got %s", sql, &out)
		}
		return out.String(), err
	}
	for _, sql := range []string{"SELECT (SELECT sum(range) FROM public.t)", "EXPLAIN (FORMAT json) FROM t", "FROM system.tables, system.files"} {
		_, err := tell(sql)
		must(t, err)
	}
	if out, err := tell("SELECT filename FROM t"); engine.Classify(err) != engine.Invalid {
		t.Errorf("got %s", out)
	}
	for _, damage := range []func(string) error{func(path string) error { return os.Truncate(path, 20) }, os.Remove} {
		must(t, damage(files[0]))
		if out, err := tell("FROM t"); err == nil {
			t.Errorf("a damaged table gave %s", out)
		}
	}
}

func TestSandboxIsNotToldWhereAnAttachedTableLies(t *testing.T) {
	dir := t.TempDir()
	owner, e := open(t, dir), open(t, t.TempDir())
	ask(t, owner, "CREATE TABLE t AS SELECT 1 AS n")
	path := ask(t, owner, "SELECT location FROM system.tables")
	must(t, e.Attach(t.Context(), "", "t", path))
	file := filepath.Join(path, ask(t, e, "SELECT path FROM system.files"))
	must(t, errors.Join(os.Remove(file), os.Mkdir(file, 0o777)))
	if _, err := e.Exec(t.Context(), engine.Request{SQL: "FROM t", Sandbox: true}); err == nil || strings.Contains(err.Error(), dir) {
		t.Errorf("got %v", err)
	}
}

func TestLimits(t *testing.T) {
	e := engine.New(engine.Options{MemoryLimit: 32 << 20})
	defer e.Close()
	for want, req := range map[engine.Fault]engine.Request{
		engine.Timeout:     {SQL: "SELECT sum(hash(range)) FROM range(1000000000000)", Timeout: 50 * time.Millisecond},
		engine.OutOfMemory: {SQL: "SELECT len(list(range)) FROM range(30000000)"},
	} {
		req.Sandbox = true
		if _, err := e.Exec(t.Context(), req); engine.Classify(err) != want {
			t.Errorf("%s: got %v", req.SQL, err)
		}
	}
	_, err := e.Exec(t.Context(), engine.Request{SQL: "SELECT 1", Sandbox: true})
	must(t, err)
}

func TestTimeRange(t *testing.T) {
	e := open(t, t.TempDir())
	ask(t, e, `CREATE TABLE t WITH (time_column = 'ts') AS SELECT TIMESTAMP '2026-01-01' + to_hours(12 * range) AS ts, range AS n FROM range(8);
		CREATE TABLE timeless AS SELECT 1; CREATE FUNCTION total() AS (SELECT count(*) FROM t)`)
	start := time.Date(2026, 1, 2, 13, 0, 0, 0, time.FixedZone("", 3600))
	for sql, want := range map[string]string{
		"SELECT list(n ORDER BY n), total() FROM t, timeless": `"[3,4,5]",3`,
		"EXPLAIN FROM t": "t: reading 2 of 4 files",
	} {
		var out strings.Builder
		must(t, e.Export(t.Context(), engine.Request{SQL: sql, Sandbox: true, Start: start, End: start.Add(36 * time.Hour)}, &out, query.CSV))
		if !strings.Contains(out.String(), want) {
			t.Errorf("%s: got %s, want %s", sql, &out, want)
		}
	}
}
