package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/siltdb/silt"
)

func (a *app) vacuumCommand() *cobra.Command {
	var opts silt.VacuumOptions
	var retain time.Duration
	cmd := &cobra.Command{
		Use:   "vacuum TABLE",
		Short: "Delete the files that a table no longer needs",
		Args:  cobra.ExactArgs(1),
		RunE: a.withDB(func(cmd *cobra.Command, db *silt.DB, args []string) error {
			if cmd.Flags().Changed("retain") {
				opts.Retain = &retain
			}
			r, err := db.Vacuum(cmd.Context(), args[0], opts)
			if err != nil {
				return err
			}
			verb := "deleted"
			if opts.DryRun {
				verb = strings.Join(append(r.Deleted, "dry run: would delete"), "\n")
			}
			return say(cmd, "%s %s, %s; kept %d not yet due and %d in use\n", verb, count(len(r.Deleted), "file"), size(r.Bytes), r.Kept, r.Held)
		}),
	}
	cmd.Flags().Var((*duration)(&retain), "retain", "keep replaced files this long, such as 168h (default: 7 days, and an hour after a merge)")
	cmd.Flags().BoolVar(&opts.DryRun, "dry-run", false, "list the files, and delete nothing")
	return cmd
}

func (a *app) attachCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "attach NAME PATH",
		Short: "Give a folder or Delta table a name in the catalog",
		Long:  "Give a folder or Delta table a name. Dropping the name never deletes its files.",
		Args:  cobra.ExactArgs(2),
		RunE: a.withDB(func(cmd *cobra.Command, db *silt.DB, args []string) error {
			if err := db.Attach(cmd.Context(), args[0], args[1]); err != nil {
				return err
			}
			return say(cmd, "attached %s as %s\n", args[1], args[0])
		}),
	}
}

func (a *app) convertCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "convert TABLE",
		Short: "Turn a folder table into a Delta table, in place",
		Long:  "Turn a folder table into a Delta table, rewriting only files whose types Delta\ncannot hold. After a crash, run it again.",
		Args:  cobra.ExactArgs(1),
		RunE: a.withDB(func(cmd *cobra.Command, db *silt.DB, args []string) error {
			r, err := db.Convert(cmd.Context(), args[0])
			if err != nil {
				return err
			} else if r == (silt.ConvertReport{}) {
				return say(cmd, "%s is a Delta table\n", args[0])
			}
			return say(cmd, "converted %s: %s; %s kept, %d rewritten\n", args[0], count(r.Rows, "row"), count(r.Kept, "file"), r.Rewritten)
		}),
	}
}

// say writes a command's result.
func say(cmd *cobra.Command, format string, args ...any) error {
	_, err := fmt.Fprintf(cmd.OutOrStdout(), format, args...)
	return err
}
