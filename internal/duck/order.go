package duck

import (
	"strings"

	"github.com/siltdb/silt/internal/schema"
)

// OrderBy returns the clause for an order whose columns are paths, with a space
// in front; or nothing, for no order.
func OrderBy(order schema.Order) string {
	if len(order) == 0 {
		return ""
	}
	keys := make([]string, len(order))
	for i, key := range order {
		keys[i] = Column(schema.ParsePath(key.Column)) + " ASC NULLS LAST"
		if key.Descending {
			keys[i] = Column(schema.ParsePath(key.Column)) + " DESC NULLS LAST"
		}
	}
	return " ORDER BY " + strings.Join(keys, ", ")
}
