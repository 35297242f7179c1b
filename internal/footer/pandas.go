package footer

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
)

// pandas' entry says which columns are the index, and the dtype of each column.
const pandasKey = "pandas"

type object = map[string]any

// parseObject returns nil for anything but a JSON object.
func parseObject(text string) object {
	var o object
	dec := json.NewDecoder(strings.NewReader(text))
	dec.UseNumber()
	if dec.Decode(&o) != nil {
		return nil
	}
	return o
}

func formatObject(o object) string {
	data, _ := json.Marshal(o) // It came from JSON.
	return string(data)
}

func list(v any) []any {
	items, _ := v.([]any)
	return items
}

// rangeIndex returns the description of an index that is in no column.
func rangeIndex(pandas object) object {
	if index := list(pandas["index_columns"]); len(index) == 1 {
		if r, ok := index[0].(object); ok && r["kind"] == "range" {
			return r
		}
	}
	return nil
}

// unitePandas reports false if no entry is true of both files.
func unitePandas(textA, textB string) (string, bool) {
	a, b := parseObject(textA), parseObject(textB)
	if a == nil || b == nil {
		return "", false
	}
	stored := func(pandas object) []any {
		return slices.DeleteFunc(slices.Clone(list(pandas["index_columns"])), func(v any) bool { return reflect.TypeOf(v) != reflect.TypeFor[string]() })
	}
	if !slices.Equal(stored(a), stored(b)) {
		return "", false
	}
	columns := list(a["columns"])
	for _, column := range list(b["columns"]) {
		cb, _ := column.(object)
		i := slices.IndexFunc(columns, func(v any) bool {
			ca, _ := v.(object)
			return reflect.DeepEqual(ca["field_name"], cb["field_name"])
		})
		if i < 0 {
			columns = append(columns, column)
		} else if ca, _ := columns[i].(object); ca["pandas_type"] == "empty" {
			columns[i] = column
		}
	}
	a["columns"] = columns
	return formatObject(a), true
}

// countPandas makes a default index span all rows. Any other range was true only
// of its own file, and pandas numbers the rows afresh without it.
func countPandas(text string, rows int64) string {
	pandas := parseObject(text)
	r := rangeIndex(pandas)
	if r == nil {
		return text
	}
	if r["start"] == json.Number("0") && r["step"] == json.Number("1") {
		r["stop"] = rows
	} else {
		pandas["index_columns"] = []any{}
	}
	return formatObject(pandas)
}
