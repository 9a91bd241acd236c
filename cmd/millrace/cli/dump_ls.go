package cli

import (
	"cmp"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-cdc/millrace/cmd/millrace/internal/report"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/filedump"
)

func dumpLsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "ls DIR",
		Short:   "Summarize a dump by database",
		Example: "  millrace dump ls ./dump",
		Args:    oneDir,
		RunE: func(cmd *cobra.Command, args []string) error {
			summary, err := filedump.List(args[0])
			if err != nil {
				return err
			}
			return printSummary(cmd.OutOrStdout(), summary)
		},
	}
}

func printSummary(w io.Writer, summary *filedump.Summary) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "DATABASE\tRECORDS\tSEGMENTS\tBYTES\tFIRST\tLAST")
	for _, db := range summary.Databases {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%s\t%s\n", report.Printable(cmp.Or(db.Name, "-")), db.Records, db.Segments, db.Bytes,
			describeTransaction(db.FirstPosition, db.FirstTime), describeTransaction(db.LastPosition, db.LastTime))
	}
	if c := summary.Checkpoint; c != nil {
		fmt.Fprintf(table, "\ncheckpoint %s\n", c.Position)
		if !c.GTIDs.IsZero() {
			fmt.Fprintf(table, "GTID set   %s\n", c.GTIDs)
		}
	}
	return table.Flush()
}

func describeTransaction(start change.Position, committed time.Time) string {
	if start.File == "" {
		return "-"
	}
	return start.String() + " " + committed.UTC().Format(time.RFC3339)
}
