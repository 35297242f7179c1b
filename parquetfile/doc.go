// Package parquetfile writes, reads, appends to and joins single Parquet files.
// It builds without cgo.
package parquetfile
