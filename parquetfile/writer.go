package parquetfile

import (
	"fmt"
	"io"
	"reflect"
	"slices"
	"unsafe"

	"github.com/siltdb/silt/internal/column"
	"github.com/siltdb/silt/internal/storage"
)

const (
	maxGroupBytes = 128 << 20 // A row group also ends when its values take this much.
	sampleRows    = 1024      // These show how much memory a row group will take.
)

// Write makes the file at path hold rows, which are structs or pointers to them.
// It replaces a file that is there. Whatever happens the path has the old file or
// the whole new one, and after Write returns nil the new one is on disk.
func Write[T any](path string, rows []T, opts ...Option) error {
	return writeFile(storage.Disk, path, func(w io.Writer) error { return writeRows(w, rows, opts) })
}

// Append adds rows to the file at path, as a row group, or as several if there are
// many. The file may be any writer's, but must have the columns of T. What it holds
// is not encoded again.
//
// Append is as safe as [Write], and waits for other appends to the file. Each call
// copies the file and makes every later read slower, so append in large batches.
// It refuses a file that belongs to a table, with ErrInTable.
func Append[T any](path string, rows []T, opts ...Option) error {
	return appendRows(storage.Disk, path, rows, opts)
}

func appendRows[T any](fsys storage.FS, path string, rows []T, opts []Option) error {
	return appendFile(fsys, path, func(w io.Writer, old *File) error {
		return writeRows(w, rows, append(slices.Clip(opts), AppendTo(old)))
	})
}

func writeRows[T any](w io.Writer, rows []T, opts []Option) error {
	out, err := NewWriter[T](w, opts...)
	if err != nil {
		return err
	}
	_ = out.Write(rows...) // Close returns the same error.
	return out.Close()
}

// A Writer streams rows into a file, and encodes row groups on all cores. It is
// for one goroutine, which must call Close. After an error every call returns
// that error, and the file gets no footer.
type Writer[T any] struct {
	out     *output
	shred   shredder
	written int64
	inGroup int
}

// NewWriter starts a file on w, with the schema that [SchemaOf] gives.
func NewWriter[T any](w io.Writer, opts ...Option) (*Writer[T], error) {
	p, err := planOf(reflect.TypeFor[T]())
	if err != nil {
		return nil, err
	}
	out, err := newOutput(p.schema, appendingRows, opts)
	if err != nil {
		return nil, err
	}
	shred, err := newShredder(p.root, out.link)
	if err != nil {
		return nil, err
	}
	if err := out.start(w); err != nil {
		return nil, err
	}
	return &Writer[T]{out: out, shred: shred}, nil
}

// Write adds rows. It keeps no reference to them.
func (w *Writer[T]) Write(rows ...T) error {
	out := w.out
	for i := 0; i < len(rows) && out.err == nil; i++ {
		if err := w.shred(out.group, unsafe.Pointer(&rows[i]), 0); err != nil {
			return out.fail(fmt.Errorf("row %d: %w", w.written, err))
		}
		w.written++
		if w.inGroup++; w.inGroup == sampleRows {
			expected := min(int64(out.rowGroupRows), w.written+int64(len(rows)-i))
			reserve(out.group, min(float64(expected)/sampleRows, maxGroupBytes/float64(column.Size(out.group))))
		}
		// Adding up the size costs as much as a row does, so most rows skip it.
		measure := w.inGroup < 16 || w.inGroup%16 == 0
		if w.inGroup == out.rowGroupRows || measure && column.Size(out.group) >= maxGroupBytes {
			_ = w.Flush()
		}
	}
	return out.err
}

// reserve makes room for a multiple of what a row group holds. To grow step by
// step would cost more than filling it does.
func reserve(group []*column.Vector, times float64) {
	for _, v := range group {
		v.Def, v.Rep = grown(v.Def, times), grown(v.Rep, times)
		v.Data, v.Offsets = grown(v.Data, times), grown(v.Offsets, times)
	}
}

func grown[E any](s []E, times float64) []E {
	if n := int(float64(len(s)) * times); n > cap(s) {
		return append(make([]E, 0, n+n/16), s...)
	}
	return s
}

// Flush ends the row group early. Only Close makes the file readable.
func (w *Writer[T]) Flush() error {
	w.inGroup = 0
	return w.out.flush()
}

// Close finishes the file. It neither syncs nor closes what it was written to.
func (w *Writer[T]) Close() error { return w.out.close() }
