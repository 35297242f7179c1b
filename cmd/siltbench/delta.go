package main

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/table"
	"github.com/siltdb/silt/internal/table/delta"
	"github.com/siltdb/silt/internal/table/tabletest"
)

// deltaHistory opens, and commits to, two Delta tables that differ only in the
// length of their logs.
func deltaHistory(b *bench) error {
	const young, opens, commits = 100, 100, 50 // The commits span one checkpoint.
	old := b.scaled(10_000)
	var contestants [4]func() (time.Duration, error)
	for i, versions := range []int{old, young} {
		path := filepath.Join(b.dir, fmt.Sprint(i))
		if err := b.age(path, versions); err != nil {
			return err
		}
		log, err := delta.Open(storage.Disk, path, delta.Options{})
		if err != nil {
			return err
		}
		contestants[i] = each(opens, func() error {
			log, err := delta.Open(storage.Disk, path, delta.Options{})
			if err == nil {
				_, err = log.Snapshot(b.ctx, table.ReadOptions{})
			}
			return err
		})
		contestants[2+i] = each(commits, func() error { return b.churn(storage.Disk, log) })
	}
	// The opens come first, before the commits leave tombstones.
	for i, work := range []string{"Open", "Commit to"} {
		medians, err := b.race(contestants[2*i], contestants[2*i+1])
		if err != nil {
			return err
		}
		b.speed(fmt.Sprintf("%s a Delta table of %d commits", work, old), medians[0], fmt.Sprintf("at %d", young), medians[1], 0.5)
	}
	return nil
}

// each gives the mean time of n calls.
func each(n int, f func() error) func() (time.Duration, error) {
	return func() (time.Duration, error) {
		start := time.Now()
		for range n {
			if err := f(); err != nil {
				return 0, err
			}
		}
		return time.Since(start) / time.Duration(n), nil
	}
}

// age makes a table with so many commits, and vacuums what they replaced. It is
// not timed, so it does not sync.
func (b *bench) age(path string, commits int) error {
	log, err := delta.Create(b.ctx, tabletest.Quick, path, &table.Definition{Schema: tabletest.IDSchema})
	for left := commits - 1; left >= 0 && err == nil; left-- {
		if left%100 == 0 {
			_, err = log.Vacuum(b.ctx, delta.VacuumOptions{Retain: new(time.Duration)})
		}
		if err == nil {
			err = b.churn(tabletest.Quick, log)
		}
	}
	return err
}

// churn adds a file, in place of the oldest once there are twenty.
func (b *bench) churn(fsys storage.FS, log *delta.Log) error {
	const liveFiles = 20
	snap, err := log.Snapshot(b.ctx, table.ReadOptions{})
	if err != nil {
		return err
	}
	change := table.Change{Base: snap.Version}
	if len(snap.Files) == liveFiles {
		change.Op, change.Remove = table.OpUpdate, snap.Files[:1]
	}
	return tabletest.Commit(b.ctx, fsys, log, tabletest.Rows(snap.Version), change)
}
