package silt

import (
	"log/slog"

	"github.com/siltdb/silt/internal/merge"
)

// A journal logs a table's merges. What was wrong in the last round too is not
// said again, or one bad file would fill the log.
type journal struct {
	logger *slog.Logger
	table  string
	last   map[string]bool
}

func (j *journal) record(report *merge.Report, err error) {
	for _, g := range report.Groups {
		j.logger.Debug("merged", "table", j.table, "partition", g.Partition, "files", len(g.Files), "rows", g.Rows, "way", g.Way)
	}
	now := map[string]bool{}
	fresh := func(message string) bool {
		now[message] = true
		return !j.last[message]
	}
	for _, n := range report.Notes {
		if !n.Unreadable && fresh(n.Name+n.Reason) { // The error names those.
			j.logger.Warn("merge", "table", j.table, "name", n.Name, "note", n.Reason)
		}
	}
	if err != nil && fresh(err.Error()) {
		j.logger.Error("merge failed", "table", j.table, "error", err)
	}
	j.last = now
}
