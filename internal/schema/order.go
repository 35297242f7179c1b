package schema

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// A SortKey is one column of an order. Nulls come last in either direction,
// and NaN is greater than any number.
type SortKey struct {
	Column     string `json:"column"` // a name or path, never SQL
	Descending bool   `json:"descending"`
}

// Order is how rows are sorted. Empty means as they came.
type Order []SortKey

// ParseOrder reads entries such as "ts" and "address.city DESC".
func ParseOrder(entries []string) Order {
	var order Order
	for _, entry := range entries {
		key := SortKey{Column: entry}
		if i := strings.LastIndexByte(entry, ' '); i > 0 {
			if word := strings.ToUpper(entry[i+1:]); word == "DESC" || word == "ASC" {
				key = SortKey{strings.TrimRight(entry[:i], " "), word == "DESC"}
			}
		}
		order = append(order, key)
	}
	return order
}

// Strings is the inverse of ParseOrder.
func (o Order) Strings() []string {
	entries := make([]string, len(o))
	for i, key := range o {
		entries[i] = key.Column
		if key.Descending {
			entries[i] += " DESC"
		} else if ParseOrder([]string{key.Column})[0] != key {
			entries[i] += " ASC" // The name itself ends like a direction.
		}
	}
	return entries
}

func (o Order) String() string { return strings.Join(o.Strings(), ", ") }

// Resolve checks that the order names distinct, sortable columns of s, and
// returns it with each in the form of Path.String.
func (o Order) Resolve(s *arrow.Schema) (Order, error) {
	var resolved Order
	for _, key := range o {
		c, err := Find(s, key.Column)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrOrder, err)
		}
		if arrow.IsNested(c.Field.Type.ID()) {
			return nil, fmt.Errorf("%w: column %q is %s; expected a single value, such as a field of a struct",
				ErrOrder, key.Column, TypeName(c.Field.Type))
		}
		key.Column = c.Path.String()
		if slices.ContainsFunc(resolved, func(k SortKey) bool { return k.Column == key.Column }) {
			return nil, fmt.Errorf("%w: it names column %q twice", ErrOrder, key.Column)
		}
		resolved = append(resolved, key)
	}
	return resolved, nil
}
