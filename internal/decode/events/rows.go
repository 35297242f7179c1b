package events

import (
	"fmt"
	"iter"
	"math"
	"sort"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltdb/silt/internal/schema"
)

// Rows collects events before anything is known of their table. An event is
// Object, then Key and a value for each field, then End; Object and Array nest.
// Arguments are copied. The first failure stays, and Err, Fit and Pick return it.
//
// The zero value is ready for use.
type Rows struct {
	cells  []cell // every value, in the order given
	text   []byte // what cells and names point into
	events []ref
	open   []container

	names  []name
	byText map[string]uint32
	byFold map[string]uint32
	key    uint32 // the last name given to Key

	reserve    Reserve
	used, paid int64
	err        error
}

// A cell is one value. An object or array is followed by its members.
type cell struct {
	num        uint64 // the bits of a boolean, number or time
	start, end uint32 // of its text in Rows.text, or of its members in Rows.cells
	name       uint32 // if it is a member of an object
	kind       kind
	timed      bool // it is text, and num has the time that this was found to be
}

// A ref puts a cell at a position in a column.
type ref struct{ slot, cell uint32 }

type container struct {
	cell    uint32
	members kinds
}

type name struct {
	start, end uint32 // in Rows.text
	fold       uint32 // the first name that matches it
	next       uint32 // the name that last followed it
	group      int    // scratch for fitter.group
}

// What is charged for a cell and a name: themselves, the slack of their slices
// and maps, and the lists that Fit makes of them.
const (
	cellCost = 44
	nameCost = 400
)

// Reset empties r for another batch, and keeps its buffers.
func (r *Rows) Reset(reserve Reserve) {
	*r = Rows{cells: r.cells[:0], text: r.text[:0], events: r.events[:0], open: r.open[:0], names: r.names[:0], reserve: reserve}
}

// Len implements Batch.
func (r *Rows) Len() int { return len(r.events) }

// Err returns the first failure.
func (r *Rows) Err() error { return r.err }

// charge accounts for memory, and reports whether it may be used.
func (r *Rows) charge(bytes int) bool {
	r.used += int64(bytes)
	return r.used <= r.paid || r.pay()
}

func (r *Rows) pay() bool {
	more := r.used - r.paid + min(r.used, 256<<10)
	switch {
	case r.err != nil:
	case r.used > math.MaxInt32: // So that every offset fits its type.
		r.fail(fmt.Errorf("%w: it takes over 2 GiB of memory; send fewer events at a time", ErrTooLarge))
	case r.reserve != nil:
		r.fail(r.reserve(more))
	}
	if r.err == nil {
		r.paid += more
	}
	return r.err == nil
}

func (r *Rows) fail(err error) {
	if r.err == nil && err != nil {
		r.err, r.paid = err, 0 // From now on every charge fails.
	}
}

func (r *Rows) push(k kind, num uint64, text []byte) {
	if !r.charge(cellCost + len(text)) {
		return
	}
	if len(r.open) > 0 {
		r.open[len(r.open)-1].members |= 1 << k
	} else if k == object {
		r.events = append(r.events, ref{uint32(len(r.events)), uint32(len(r.cells))})
	} else {
		r.fail(Refuse(len(r.events), "it is %s; expected an object", k))
		return
	}
	start := uint32(len(r.text))
	if len(text) > 0 {
		r.text = append(r.text, text...)
	}
	// Field by field: a whole cell would be put together on the stack and copied.
	r.cells = append(r.cells, cell{})
	c := &r.cells[len(r.cells)-1]
	c.num, c.start, c.end, c.name, c.kind = num, start, start+uint32(len(text)), r.key, k
}

// Object begins an event, or an object within one.
func (r *Rows) Object() { r.begin(object) }

// Array begins an array.
func (r *Rows) Array() { r.begin(list) }

func (r *Rows) begin(k kind) {
	if len(r.open) == schema.MaxDepth {
		r.fail(Refuse(len(r.events)-1, "it is nested more than %d deep", schema.MaxDepth))
	}
	if r.push(k, 0, nil); r.err == nil {
		r.open = append(r.open, container{cell: uint32(len(r.cells) - 1)})
	}
}

// End ends the innermost object or array.
func (r *Rows) End() {
	if r.err != nil {
		return
	}
	last := r.open[len(r.open)-1]
	r.open = r.open[:len(r.open)-1]
	c := &r.cells[last.cell]
	c.start, c.end = last.cell+1, uint32(len(r.cells))
	if c.kind == list && (last.members.isMixed() || len(r.open) > schema.MaxLists && r.openLists() >= schema.MaxLists) {
		c.kind = mixed
	}
}

func (r *Rows) openLists() (n int) {
	for _, o := range r.open {
		if r.cells[o.cell].kind == list {
			n++
		}
	}
	return n
}

// Key names the next value.
func (r *Rows) Key(key []byte) {
	// Events mostly repeat their fields in order, which spares a look-up.
	if len(r.names) > 0 {
		if guess := r.names[r.key].next; string(r.nameOf(guess)) == string(key) {
			r.key = guess
			return
		}
	}
	id, ok := r.byText[string(key)]
	if !ok {
		if !r.valid(key) || !r.charge(nameCost+3*len(key)) {
			return
		}
		id = r.addName(string(key))
	}
	r.names[r.key].next, r.key = id, id
}

func (r *Rows) addName(text string) uint32 {
	if r.byText == nil {
		r.byText, r.byFold = map[string]uint32{}, map[string]uint32{}
	}
	id, folded := uint32(len(r.names)), schema.Fold(text)
	if _, ok := r.byFold[folded]; !ok {
		r.byFold[folded] = id
	}
	r.byText[text] = id
	r.names = append(r.names, name{start: uint32(len(r.text)), end: uint32(len(r.text) + len(text)), fold: r.byFold[folded]})
	r.text = append(r.text, text...)
	return id
}

// Null adds a null.
func (r *Rows) Null() { r.push(null, 0, nil) }

// Bool adds a boolean.
func (r *Rows) Bool(v bool) {
	var bit uint64
	if v {
		bit = 1
	}
	r.push(boolean, bit, nil)
}

// Int adds an integer, which makes a new column Int64.
func (r *Rows) Int(v int64) { r.push(integer, uint64(v), nil) }

// Uint adds an integer that makes a new column Decimal(20,0).
func (r *Rows) Uint(v uint64) { r.push(unsigned, v, nil) }

// Float adds a number that makes a new column Float64, even if it is whole.
func (r *Rows) Float(v float64) { r.push(float, math.Float64bits(v), nil) }

// String adds text, which must be UTF-8.
func (r *Rows) String(v []byte) {
	if r.valid(v) {
		r.push(str, 0, v)
	}
}

// ValidString adds text that the caller has checked to be UTF-8.
func (r *Rows) ValidString(v []byte) { r.push(str, 0, v) }

// Bytes adds any bytes.
func (r *Rows) Bytes(v []byte) { r.push(blob, 0, v) }

// Time adds a time, in microseconds since 1970.
func (r *Rows) Time(v arrow.Timestamp) { r.push(instant, uint64(v), nil) }

func (r *Rows) valid(text []byte) bool {
	ok := utf8.Valid(text)
	if !ok {
		r.fail(Refuse(len(r.events)-1, "%.40q is not valid UTF-8", string(text))) // A copy, so that callers' keys stay on the stack.
	}
	return ok
}

func (r *Rows) textOf(c *cell) []byte { return r.text[c.start:c.end] }

func (r *Rows) nameOf(id uint32) []byte { return r.text[r.names[id].start:r.names[id].end] }

// members yields the index and the cell of each member of an object or array.
func (r *Rows) members(of *cell) iter.Seq2[uint32, *cell] {
	return func(yield func(uint32, *cell) bool) {
		for i := of.start; i < of.end; {
			c := &r.cells[i]
			if !yield(i, c) {
				return
			}
			if i++; c.kind >= object {
				i = c.end
			}
		}
	}
}

// eventOf returns the index of the event that holds a cell.
func (r *Rows) eventOf(cell uint32) int {
	return sort.Search(len(r.events), func(i int) bool { return r.events[i].cell > cell }) - 1
}
