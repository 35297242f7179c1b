package query

import (
	"bytes"
	"unicode"
)

// byteOrderMark is how spreadsheets tell that a CSV file is in UTF-8.
const byteOrderMark = "\uFEFF"

// defuse puts an apostrophe before text that a spreadsheet would run as a formula.
// It reports whether the value is text, which must then be quoted: some
// spreadsheets also split cells at semicolons or tabs.
func defuse(cell []byte, value any) (_ []byte, isText bool) {
	switch value.(type) {
	case string, []byte: // Base64 can start with a plus.
		if rest := bytes.TrimLeftFunc(cell, unicode.IsSpace); len(rest) > 0 && bytes.ContainsAny(rest[:1], "=+-@") {
			cell = append([]byte{'\''}, cell...)
		}
		return cell, true
	}
	return cell, false
}
