// Package parquetfile writes, reads, appends to and joins single Parquet files.
// It builds without cgo.
//
// It works at two levels:
//
//	           structs                 columns
//	to a path  Write, Append           WriteColumns, AppendColumns
//	streaming  NewWriter, AppendTo     NewColumnWriter, AppendTo
//	reading    Read, NewReader         NewColumnReader
//
// A function that takes a path changes it whole or not at all, and returns once
// the change is on disk. A value that does not fit is an error, never another value.
//
// # Structs
//
// Each exported field is a column, or a group of them. A pointer is optional, a
// slice is a list and a map is a map; nil is null, which differs from empty. A
// [time.Time] is a timestamp of microseconds in UTC, and what is finer is dropped.
// The fields of an embedded struct count as the outer struct's.
//
// A tag gives the column's name, and options after commas:
//
//	parquet:"-"                        leave the field out
//	parquet:"n,optional"               the zero value is null, and null is the zero value
//	parquet:"n,timestamp(millisecond)" or microsecond or nanosecond; add :local for no zone
//	parquet:"n,time(millisecond)"      an integer is a time of day
//	parquet:"n,date"                   a time.Time or a count of days is a date
//	parquet:"n,decimal(2:18)"          an integer counts hundredths, in 18 digits
//	parquet:"n,string"                 a []byte is text; also json, and uuid for a [16]byte
//	parquet:"n,list"                   a []uint8 is a list, not bytes
//	parquet:"n,array"                  a slice is a bare repeated field, not a list
package parquetfile
