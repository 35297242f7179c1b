package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/siltdb/silt"
)

func (a *app) trinoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "trino CATALOG",
		Short: "Print the statements that register a database's tables in Trino",
		Long: `Print the statements that register a database's tables in a Trino catalog, which
must use the Delta Lake connector. Trino then reads the tables in the store, with
every later commit.`,
		Example: "  silt trino delta --store s3://lake/silt | trino --server localhost:8080",
		Args:    cobra.ExactArgs(1),
		RunE: a.withDB(func(cmd *cobra.Command, db *silt.DB, args []string) error {
			statements, err := db.TrinoStatements(cmd.Context(), args[0])
			for i := 0; i < len(statements) && err == nil; i++ {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s;\n", statements[i])
			}
			return err
		}),
	}
}
