package wal

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/siltdb/silt/internal/storage"
)

// Damage is a stretch of a segment that should hold records and does not.
type Damage struct {
	Path   string
	Offset int64
	Bytes  *io.SectionReader // empty if the records are simply gone
	Lost   int64             // how many records are missing; 0 if that is not known
}

func (d Damage) String() string {
	text := fmt.Sprintf("%s is damaged: %d unreadable bytes at offset %d", d.Path, d.Bytes.Size(), d.Offset)
	if d.Lost > 0 {
		text += fmt.Sprintf(", %d records missing", d.Lost)
	}
	return text
}

// Read calls record, in order, for each record whose number is above after. It
// calls damage for each stretch that it cannot read, and goes on behind it. A
// record's payload may be kept; damage can be read only until the call returns.
//
// The last segment of a claimed log may end in a frame that is cut short, or in
// zeros. That is what a crash leaves of a write that was never acknowledged, and
// is passed over in silence.
func (s Span) Read(after int64, record func(Record) error, damage func(Damage) error) error {
	r := reader{salt: s.log.salt, after: after, record: record, damage: damage, in: bufio.NewReader(nil)}
	for i, seg := range s.segments {
		r.path, r.next, r.end = filepath.Join(s.log.dir, seg.name()), seg.first, s.end
		if i+1 < len(s.segments) {
			r.end = s.segments[i+1].first
		}
		if r.end-1 <= after {
			continue
		}
		if err := r.readFile(s.log.fsys); err != nil {
			return err
		}
	}
	return nil
}

type reader struct {
	salt   uint32
	after  int64
	record func(Record) error
	damage func(Damage) error
	in     *bufio.Reader

	path      string
	next, end int64 // the sequence numbers still expected of this segment
}

func (r *reader) readFile(fsys storage.FS) error {
	f, err := storage.Open(fsys, r.path)
	if errors.Is(err, fs.ErrNotExist) {
		return r.read(bytes.NewReader(nil), 0)
	} else if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return r.read(f, info.Size())
}

func (r *reader) read(file io.ReaderAt, size int64) error {
	var at, good int64 // where we are, and where the last good frame ends
	report := func(to, seq int64) error {
		return r.damage(Damage{r.path, good, io.NewSectionReader(file, good, to-good), seq - r.next})
	}
	r.in.Reset(io.NewSectionReader(file, 0, size))
	suspect := false // whether anything but zeros has been skipped since good
	for r.next < r.end && size-at >= headerSize {
		b, err := r.in.Peek(headerSize)
		if err != nil {
			return err
		}
		h, ok := decodeHeader(b, r.salt)
		if !ok || h.seq < r.next {
			suspect = suspect || b[0] != 0
			_, _ = r.in.Discard(1)
			at++
			continue
		}
		length := headerSize + int64(h.length)
		if h.seq >= r.end || length > size-at {
			break
		}
		// By itself, a payload is aligned for any numbers in it.
		payload := make([]byte, h.length)
		_, _ = r.in.Discard(headerSize)
		if _, err := io.ReadFull(r.in, payload); err != nil {
			return err
		}
		if checksum(0, payload) != h.sum {
			at, suspect = at+length, true
			continue
		}
		if h.seq > r.after && (at > good || h.seq > r.next) {
			if err := report(at, h.seq); err != nil {
				return err
			}
		}
		if h.seq > r.after {
			if err := r.record(Record{h.seq, time.UnixMicro(h.time), payload}); err != nil {
				return err
			}
		}
		at += length
		good, suspect, r.next = at, false, h.seq+1
	}
	switch {
	case r.end != unknown && r.next < r.end:
		return report(size, r.end)
	case r.end == unknown && suspect:
		return report(size, r.next)
	}
	return nil
}
