package server

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltdb/silt/internal/schema"
)

// parseableTypes are Parseable's names for the types of a static schema. Each may end in _list.
var parseableTypes = map[string]string{
	"int": "Int64", "double": "Float64", "float": "Float64", "boolean": "Bool", "string": "String", "datetime": "Timestamp", "date": "Date",
}

func (c *call) readSchema() ([]arrow.Field, error) {
	var body struct {
		Fields []struct {
			Name string `json:"name"`
			Type string `json:"data_type"`
		} `json:"fields"`
	}
	if err := c.readJSON(&body, `{"fields": [{"name": "status", "data_type": "int"}]}`); err != nil {
		return nil, err
	}
	fields := []arrow.Field{}
	for _, f := range body.Fields {
		name := cmp.Or(parseableTypes[f.Type], f.Type)
		if element, ok := strings.CutSuffix(f.Type, "_list"); ok {
			name = "List(" + parseableTypes[element] + ")"
		}
		t, err := schema.ParseType(name)
		if err != nil {
			return nil, refuse(http.StatusBadRequest, "field %.100q has the type %.100q; expected int, double, boolean, string or datetime, "+
				"one of those with _list, or one of Silt's types", f.Name, f.Type)
		}
		fields = append(fields, schema.Field(f.Name, t))
	}
	return fields, nil
}

// A field is as Rust's Arrow writes one in JSON, which is what Parseable sends,
// with Silt's name for the type beside it.
type field struct {
	Name     string `json:"name"`
	DataType any    `json:"data_type"`
	Nullable bool   `json:"nullable"`
	Type     string `json:"type"`
}

func describe(fields []arrow.Field) []field {
	described := make([]field, len(fields))
	for i, f := range fields {
		described[i] = field{f.Name, dataType(f.Type), f.Nullable, schema.TypeName(f.Type)}
	}
	return described
}

func dataType(t arrow.DataType) any {
	switch t := t.(type) {
	case *arrow.StructType:
		return map[string]any{"Struct": describe(t.Fields())}
	case *arrow.MapType:
		return map[string]any{"Map": []any{describe(t.Fields())[0], false}}
	case *arrow.ListType:
		return map[string]any{"List": describe(t.Fields())[0]}
	case *arrow.Decimal128Type:
		return map[string]any{"Decimal128": []int32{t.Precision, t.Scale}}
	case *arrow.TimestampType:
		return map[string]any{"Timestamp": []string{[]string{"Second", "Millisecond", "Microsecond", "Nanosecond"}[t.Unit], t.TimeZone}}
	case *arrow.BooleanType:
		return "Boolean"
	}
	return strings.Replace(strings.ToUpper(t.Name()[:1])+t.Name()[1:], "Uint", "UInt", 1)
}
