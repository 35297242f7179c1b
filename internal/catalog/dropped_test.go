package catalog

import (
	"fmt"
	"io/fs"
	"slices"
	"testing"
	"time"
)

func removed(Table) error { return nil }

func TestUndropTakesTheLastDropped(t *testing.T) { onBoth(t, testUndropTakesTheLastDropped) }

func testUndropTakesTheLastDropped(t *testing.T, at string) {
	ctx, c := t.Context(), openAt(t, at)
	clock := time.Now()
	c.now = func() time.Time { clock = clock.Add(-time.Second); return clock }
	first := create(t, c, public("T"))
	must(c.DropTable(ctx, public("t")))
	second := must(c.Attach(ctx, public("t"), "/somewhere", someColumns))
	is(t, failure(c.UndropTable(ctx, public("t"))), ErrExists)
	must(c.DropTable(ctx, public("t")))
	is(t, failure(c.TableByUUID(ctx, second.UUID)), ErrNotFound)
	is(t, c.Abandon(ctx, must(c.Reserve(ctx, public("t")))), nil)
	for i, want := range []Table{second, first} {
		if got := must(c.UndropTable(ctx, public("t"))); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
		is(t, c.RenameTable(ctx, public("t"), public(fmt.Sprint("u", i))), nil)
	}
	is(t, failure(c.UndropTable(ctx, public("t"))), ErrNotFound)
	if got := must(c.Describe(ctx, "default")); !slices.Equal(got[1].Columns, someColumns) {
		t.Errorf("columns after undrop: %v", got)
	}
}

func TestPurge(t *testing.T) { onBoth(t, testPurge) }

func testPurge(t *testing.T, at string) {
	ctx, c, name := t.Context(), openAt(t, at), public("t")
	create(t, c, name)
	early := Expiry{Before: time.Now().Add(-time.Hour)}
	late := Expiry{Database: "default", Before: time.Now().Add(time.Hour)}
	must(c.DropTable(ctx, name))
	if got := must(c.Expired(ctx, early)); len(got) != 0 {
		t.Errorf("expired early: %v", got)
	}
	stale := must(c.Expired(ctx, late))[0]
	for _, move := range []error{failure(c.UndropTable(ctx, name)), failure(c.DropTable(ctx, name))} {
		is(t, move, nil)
	}
	if must(c.Purge(ctx, stale, removed)) {
		t.Fatal("purged a table that had come back since it was listed")
	}
	_, err := c.Purge(ctx, must(c.Expired(ctx, late))[0], func(Table) error {
		is(t, failure(c.UndropTable(ctx, name)), ErrPurged)
		return fs.ErrPermission
	})
	is(t, err, fs.ErrPermission, `"t"`)
	again := must(c.Expired(ctx, early))[0]
	if !again.Purging || again.Failures != 1 || again.LastError != "permission denied" {
		t.Errorf("got %+v", again)
	}
	if !must(c.Purge(ctx, again, removed)) || len(must(c.DroppedTables(ctx, "default"))) != 0 {
		t.Error("the retry left the table")
	}
}

func TestReservations(t *testing.T) { onBoth(t, testReservations) }

func testReservations(t *testing.T, at string) {
	ctx, c := t.Context(), openAt(t, at)
	lost, won, slow := must(c.Reserve(ctx, public("t"))), must(c.Reserve(ctx, public("t"))), must(c.Reserve(ctx, public("u")))
	must(c.CreateTable(ctx, public("t"), won, someColumns))
	is(t, failure(c.CreateTable(ctx, public("t"), lost, someColumns)), ErrExists)
	all := Expiry{Before: time.Now().Add(time.Hour)}
	if len(must(c.Expired(ctx, all)))+len(must(c.DroppedTables(ctx, "default"))) != 0 {
		t.Fatal("a table that is being written is listed")
	}
	is(t, c.Abandon(ctx, lost), nil)
	is(t, c.Abandon(ctx, won), nil)
	if got := must(c.Expired(ctx, all)); len(got) != 1 || got[0].UUID != lost {
		t.Fatalf("got %v, want %s", got, lost)
	}
	c.now = func() time.Time { return time.Now().Add(ReservationLife) }
	for _, d := range must(c.Expired(ctx, all)) {
		must(c.Purge(ctx, d, removed))
	}
	is(t, failure(c.CreateTable(ctx, public("u"), slow, someColumns)), ErrPurged)
}

func TestDropSchema(t *testing.T) { onBoth(t, testDropSchema) }

func testDropSchema(t *testing.T, at string) {
	ctx, c, name := t.Context(), openAt(t, at), Name{"default", "s", "t"}
	is(t, c.CreateSchema(ctx, "default", "s"), nil)
	made, other := create(t, c, name), create(t, c, public("t"))
	is(t, failure(c.DropSchema(ctx, "default", "s", false)), ErrNotEmpty, `"s.t"`, "CASCADE")
	if got := must(c.DropSchema(ctx, "default", "s", true)); !slices.Equal(got, []Table{made}) {
		t.Errorf("dropped %v", got)
	}
	is(t, failure(c.UndropTable(ctx, name)), ErrNotFound, `schema "s"`)
	is(t, c.CreateSchema(ctx, "default", "s"), nil)
	must(c.UndropTable(ctx, name))
	if got := must(c.Tables(ctx, "default")); !slices.Equal(got, []Table{other, made}) {
		t.Errorf("tables %v", got)
	}
}

func TestRecreatedDatabaseInheritsNothing(t *testing.T) {
	onBoth(t, testRecreatedDatabaseInheritsNothing)
}

func testRecreatedDatabaseInheritsNothing(t *testing.T, at string) {
	ctx, c := t.Context(), openAt(t, at)
	for _, d := range []string{"a", "ab"} {
		is(t, c.CreateDatabase(ctx, d), nil)
		for i := range 5 {
			create(t, c, Name{d, "public", fmt.Sprint("t", i)})
		}
		must(c.DropTable(ctx, Name{d, "public", "t0"}))
	}
	_, secret, err := c.CreateToken(ctx, "a", Admin)
	is(t, err, nil)
	is(t, c.CreateFunction(ctx, "a", Function{"f", "1"}, false), nil)
	reserved := must(c.Reserve(ctx, Name{"a", "public", "r"}))
	is(t, failure(c.DropDatabase(ctx, "a", false)), ErrNotEmpty)
	must(c.DropDatabase(ctx, "a", true))
	is(t, c.CreateDatabase(ctx, "a"), nil)

	is(t, failure(c.Authenticate(ctx, secret)), ErrNotFound)
	is(t, failure(c.UndropTable(ctx, Name{"a", "public", "t0"})), ErrNotFound)
	is(t, failure(c.CreateTable(ctx, Name{"a", "public", "r"}, reserved, someColumns)), ErrPurged)
	if !must(c.HasTokens(ctx)) || !must(c.Tokens(ctx))[0].Orphaned || len(must(c.Databases(ctx))) != 3 {
		t.Error("want three databases, and the token kept as an orphan")
	}
	if len(must(c.Tables(ctx, "a")))+len(must(c.DroppedTables(ctx, "a")))+len(must(c.Functions(ctx, "a"))) != 0 {
		t.Error("the new database has the old one's things")
	}
	for e, want := range map[Expiry]int{{Database: "a"}: 0, {Database: "ab"}: 1, {Database: "a", Orphans: true}: 5, {}: 6} {
		e.Before, e.Limit = time.Now(), 2
		got := 0
		for batch := must(c.Expired(ctx, e)); len(batch) > 0; batch = must(c.Expired(ctx, e)) {
			got, e.After = got+len(batch), batch[len(batch)-1].UUID
		}
		if got != want {
			t.Errorf("%+v: %d tables, want %d", e, got, want)
		}
	}
}
