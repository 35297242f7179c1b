package catalog

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/siltdb/silt/internal/schema"
)

// The default database is always there, and so is each database's default schema.
const (
	DefaultDatabase = "default"
	DefaultSchema   = "public"
)

const maxName = 255

// A Name is a table's full name. No part may be left empty.
type Name struct{ Database, Schema, Table string }

// String is the name as users write it within its database.
func (n Name) String() string {
	if schema.Fold(n.Schema) == DefaultSchema {
		return n.Table
	}
	return n.Schema + "." + n.Table
}

func checkName(kind, name string) error {
	var fault string
	switch {
	case name == "":
		fault = "it is empty"
	case len(name) > maxName:
		fault = fmt.Sprintf("it is longer than %d bytes", maxName)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		fault = "it holds a control character or is not UTF-8"
	default:
		return nil
	}
	return fmt.Errorf("%s name %.60q %w: %s", kind, name, ErrInvalid, fault)
}

// about puts a subject before one of the package's errors.
func about(kind string, name any, err error) error { return fmt.Errorf("%s %q %w", kind, name, err) }

// fold returns the form of a name in which those that match are equal.
func fold(name string) string { return storable(schema.Fold(name)) }

// storable replaces what PostgreSQL refuses in text. No valid name has any of it.
func storable(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\x01"), "\x00", "\x01")
}
