package column

import (
	"bytes"
	"io"
	"runtime"

	"github.com/parquet-go/parquet-go/format"

	"github.com/siltdb/silt/internal/footer"
)

// GroupRows is how many rows Silt puts in a row group, unless they are large.
const GroupRows = 128 << 10

// maxInFlight bounds the row groups being encoded on a machine of many cores.
const maxInFlight = 16

// GroupBytes is how large a row group may be in memory for a Writer, and the
// code that feeds it, to stay within limit.
func GroupBytes(limit int64) int64 {
	// Each group in flight is there twice, plain and encoded, and Go's collector
	// lets the heap double.
	return min(max(limit/int64(4*(inFlight()+2)), 64<<10), 128<<20)
}

func inFlight() int { return min(runtime.GOMAXPROCS(0)+1, maxInFlight) }

// Options say what a file holds beside its rows.
type Options struct {
	// Sorting is the order to declare. The caller vouches for it.
	Sorting []format.SortingColumn
	// Bloom lists the leaves that get Bloom filters.
	Bloom     []int
	KeyValues []footer.KeyValue
}

// A Writer builds a file. It encodes row groups on all cores, each as a small
// file in memory, and joins them in order. It is for one goroutine, which must
// call Close or Abort.
type Writer struct {
	out     *footer.Assembler
	encoder encoder
	pending []*job // oldest first
	spare   []*bytes.Buffer
	err     error
}

type job struct {
	buf  *bytes.Buffer
	done chan error
	then func()
}

// NewWriter starts a file on w.
func NewWriter(w io.Writer, tree *footer.Tree, opts Options) (*Writer, error) {
	out := footer.NewAssembler(w, tree)
	out.Meta.KeyValues, out.Sorting = opts.KeyValues, opts.Sorting
	return Into(out, tree, opts.Bloom)
}

// Into returns a Writer that adds to a file under assembly.
func Into(out *footer.Assembler, tree *footer.Tree, bloom []int) (*Writer, error) {
	typed, err := tree.Typed()
	if err != nil {
		return nil, err
	}
	return &Writer{out: out, encoder: encoder{typed.Parquet.Root(), bloom, footer.ShapeOf(&footer.Footer{Metadata: out.Meta, Tree: tree}).Categorical()}}, nil
}

// Write adds a row group, with a vector for each leaf. The vectors must stay as
// they are until a later call of this Writer calls done, which may be nil.
func (w *Writer) Write(vectors []*Vector, done func()) error {
	if w.drain(inFlight()-1) != nil || len(vectors) == 0 || vectors[0].Rows() == 0 {
		return w.err
	}
	j := &job{buf: new(bytes.Buffer), done: make(chan error, 1), then: done}
	if n := len(w.spare); n > 0 {
		j.buf, w.spare = w.spare[n-1], w.spare[:n-1]
	} else {
		j.buf.Grow(int(Size(vectors) / 4))
	}
	w.pending = append(w.pending, j)
	go func() { j.done <- w.encoder.encode(j.buf, vectors) }()
	return nil
}

// Copy adds the row groups of a file with the same schema, byte for byte.
func (w *Writer) Copy(src footer.Source, f *footer.Footer) error {
	if w.drain(0) == nil {
		w.err = w.out.AddFile(src, f)
	}
	return w.err
}

// drain appends finished row groups to the file until at most keep are pending.
func (w *Writer) drain(keep int) error {
	for len(w.pending) > keep {
		j := w.pending[0]
		w.pending = w.pending[1:]
		if err := <-j.done; w.err == nil {
			w.err = err
		}
		if w.err == nil {
			w.err = w.out.AddBytes(j.buf.Bytes())
		}
		j.buf.Reset()
		w.spare = append(w.spare, j.buf)
		if j.then != nil {
			j.then()
		}
	}
	return w.err
}

// Close finishes the file. It does not close what it was written to.
func (w *Writer) Close() error {
	if w.drain(0) == nil {
		w.err = w.out.Close()
	}
	return w.err
}

// Abort waits for the row groups being encoded, and writes no more. After Close
// it does nothing.
func (w *Writer) Abort() {
	for _, j := range w.pending {
		<-j.done
	}
	w.pending = nil
}
