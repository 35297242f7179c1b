package footer

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
)

// GeoParquet's entry says which columns are geometry, and in what coordinates.
// Of each column it also sums up the values, in "bbox" and "geometry_types".
const geoKey = "geo"

func geoColumns(geo object) map[string]object {
	columns := map[string]object{}
	all, _ := geo["columns"].(object)
	for name, column := range all {
		if c, ok := column.(object); ok {
			columns[name] = c
		}
	}
	return columns
}

func uniteGeo(textA, textB string) (string, error) {
	a, b := parseObject(textA), parseObject(textB)
	if a == nil || b == nil || !reflect.DeepEqual(geoColumns(parseObject(unboundGeo(textA))), geoColumns(parseObject(unboundGeo(textB)))) {
		return "", fmt.Errorf("%w: their GeoParquet metadata gives different columns or coordinate systems", ErrIncompatible)
	}
	others := geoColumns(b)
	for name, c := range geoColumns(a) {
		if c["bbox"] = uniteBoxes(list(c["bbox"]), list(others[name]["bbox"])); len(list(c["bbox"])) == 0 {
			delete(c, "bbox")
		}
		// An empty list means any type.
		types, more := list(c["geometry_types"]), list(others[name]["geometry_types"])
		if len(types) == 0 || len(more) == 0 {
			types, more = []any{}, nil
		}
		for _, t := range more {
			if !slices.ContainsFunc(types, func(have any) bool { return reflect.DeepEqual(have, t) }) {
				types = append(types, t)
			}
		}
		c["geometry_types"] = types
	}
	return formatObject(a), nil
}

// uniteBoxes returns nil if it cannot be sure, as of a box across the antimeridian.
func uniteBoxes(a, b []any) []any {
	if len(a) != len(b) || len(a)%2 != 0 {
		return nil
	}
	number := func(v any) float64 {
		n, _ := v.(json.Number)
		f, _ := n.Float64()
		return f
	}
	united := slices.Clone(a)
	for low, high := 0, len(a)/2; high < len(a); low, high = low+1, high+1 {
		if number(a[low]) > number(a[high]) || number(b[low]) > number(b[high]) {
			return nil
		}
		if number(b[low]) < number(a[low]) {
			united[low] = b[low]
		}
		if number(b[high]) > number(a[high]) {
			united[high] = b[high]
		}
	}
	return united
}

// unboundGeo takes out what the entry says of the values.
func unboundGeo(text string) string {
	geo := parseObject(text)
	if geo == nil {
		return text
	}
	for _, c := range geoColumns(geo) {
		delete(c, "bbox")
		c["geometry_types"] = []any{}
	}
	return formatObject(geo)
}
