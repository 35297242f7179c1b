package wal

import (
	"math"
	"path/filepath"
	"slices"

	"github.com/siltdb/silt/internal/storage"
)

// unknown is where the last segment of a claimed log ends.
const unknown = math.MaxInt64

// A Span is the oldest segments of a log, which no longer change.
type Span struct {
	log      *Log
	segments []segment
	end      int64 // the first sequence number past them
}

// Cut returns all that is in the log. Later records go to a new segment.
func (l *Log) Cut() Span {
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	l.seal()
	s := Span{l, slices.Clone(l.segments), l.next}
	if l.now == nil {
		s.end = unknown
	}
	return s
}

// Empty reports whether the span has no files.
func (s Span) Empty() bool { return len(s.segments) == 0 }

// Size is how many bytes its files take, as far as they can be looked at.
func (s Span) Size() (bytes int64) {
	for _, seg := range s.segments {
		if info, err := s.log.fsys.Stat(filepath.Join(s.log.dir, seg.name())); err == nil {
			bytes += info.Size()
		}
	}
	return bytes
}

// Remove deletes the span's files, durably.
func (s Span) Remove() error {
	l := s.log
	for _, seg := range s.segments {
		if err := storage.Remove(l.fsys, filepath.Join(l.dir, seg.name())); err != nil {
			return err
		}
		// A segment must not outlive the next, which may withdraw some of its records.
		if err := storage.Sync(l.fsys, l.dir); err != nil {
			return err
		}
		l.turn <- struct{}{}
		l.segments = l.segments[1:]
		<-l.turn
	}
	return nil
}
