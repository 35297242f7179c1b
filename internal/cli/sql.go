package cli

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/siltdb/silt"
	"github.com/siltdb/silt/internal/storage"
)

var formats = []silt.Format{silt.FormatTable, silt.FormatCSV, silt.FormatJSON, silt.FormatNDJSON, silt.FormatParquet, silt.FormatArrow}

// An output is where, and how, a command writes rows.
type output struct{ format, path string }

func (o *output) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.format, "format", "", "table, csv, json, ndjson, parquet or arrow (default: by the file's ending, or table)")
	cmd.Flags().StringVarP(&o.path, "output", "o", "", "write to this `file`")
}

// write runs a query, once the flags are known to be sound, and writes its result.
func (o *output) write(cmd *cobra.Command, query func() (*silt.Rows, error)) error {
	format, toFile := silt.Format(o.format), o.path != "" && o.path != "-"
	if format == "" {
		ending := strings.Replace(strings.ToLower(filepath.Ext(o.path)), ".jsonl", ".ndjson", 1)
		if format = silt.Format(strings.TrimPrefix(ending, ".")); ending == "" || ending == ".txt" {
			format = silt.FormatTable
		} else if !slices.Contains(formats, format) {
			return misuse("Silt writes no %s files; end the name in .csv, .json, .ndjson, .parquet, .arrow or .txt, or pass --format", ending)
		}
	}
	if !slices.Contains(formats, format) {
		return misuse("--format %q; expected table, csv, json, ndjson, parquet or arrow", format)
	}
	if binary := format == silt.FormatParquet || format == silt.FormatArrow; binary && !toFile && term.IsTerminal(int(os.Stdout.Fd())) {
		return misuse("%s is not for a terminal; add -o FILE", format)
	}
	export := func(w io.Writer) error {
		rows, err := query()
		if err != nil {
			return err
		}
		return rows.Export(w, format)
	}
	if !toFile {
		return export(cmd.OutOrStdout())
	}
	return writeFile(o.path, export)
}

// writeFile replaces a file only once all of it is written.
func writeFile(path string, write func(io.Writer) error) error {
	disk := storage.Disk
	if info, err := disk.Stat(path); err == nil && !info.Mode().IsRegular() { // Such as /dev/null, or a pipe.
		f, err := disk.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(write(f), f.Close())
	}
	temp := filepath.Join(filepath.Dir(path), ".silt-"+uuid.NewString()+".tmp")
	err := storage.WriteFile(disk, temp, func(f storage.File) error { return write(f) })
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && pathErr.Path == temp {
		pathErr.Path = path
	}
	if err == nil {
		if err = disk.Rename(temp, path); err != nil {
			_ = disk.Remove(temp)
		}
	}
	return err
}

func (a *app) sqlCommand() *cobra.Command {
	var out output
	cmd := &cobra.Command{
		Use:     "sql QUERY",
		Short:   "Run SQL",
		Long:    "Run SQL, or with - the SQL on standard input. A table at a path is quoted: FROM './events'.",
		Example: `  silt sql "select host, count(*) from './events' group by all"`,
		Args:    cobra.ExactArgs(1),
		RunE: a.withDB(func(cmd *cobra.Command, db *silt.DB, args []string) error {
			text := args[0]
			if text == "-" {
				data, err := io.ReadAll(cmd.InOrStdin())
				if err != nil {
					return err
				}
				text = strings.TrimPrefix(string(data), "\uFEFF")
			}
			return out.write(cmd, func() (*silt.Rows, error) { return db.Query(cmd.Context(), text) })
		}),
	}
	out.addFlags(cmd)
	return cmd
}
