package parquetfile

import (
	"errors"

	"github.com/siltdb/silt/internal/footer"
)

// Errors to test for with [errors.Is].
var (
	// ErrSchema means that a schema or Go type cannot be used, or is not the file's.
	ErrSchema = errors.New("schema does not fit")
	// ErrValue means that a value cannot be stored, or returned, as it is.
	ErrValue = errors.New("value does not fit")
	// ErrLevels means that the levels or lengths of a row group's columns disagree.
	ErrLevels = errors.New("invalid levels")
	// ErrInvalid means that a file is damaged, or is not Parquet.
	ErrInvalid = footer.ErrInvalid
	// ErrInTable means that a file belongs to a table, whose files never change.
	ErrInTable = errors.New("the file belongs to a table")
	// ErrClosed means that a writer or row group was used after Close.
	ErrClosed = errors.New("already closed")
)
