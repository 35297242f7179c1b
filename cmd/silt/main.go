// Command silt stores, merges and queries Parquet tables.
package main

import (
	"os"

	"github.com/siltdb/silt/internal/cli"
)

func main() { os.Exit(cli.Main()) }
