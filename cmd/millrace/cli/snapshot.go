package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-cdc/millrace/cmd/millrace/internal/report"
	"github.com/millrace-cdc/millrace/connector"
)

func snapshotCommand() *cobra.Command {
	var stream streamFlags
	var request connector.SnapshotRequest
	cmd := &cobra.Command{
		Use:   "snapshot TABLE...",
		Short: "Request a new snapshot of tables",
		Long: `Ask the stream to send the current rows of tables again, interleaved with the changes
that it streams. A TABLE is database.table, a glob or a /regex/.

The request is stored in the stream's state. A running stream accepts it within
moments, and a stopped one when it starts.`,
		Example: `  millrace snapshot shop.orders 'billing.*' -c millrace.yaml
  millrace snapshot shop.orders --where "placed >= '2026-01-01'" -c millrace.yaml
  millrace snapshot status -c millrace.yaml`,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Tables = splitPatterns(args)
			if len(request.Tables) == 0 {
				return usagef("name the tables to snapshot, or '*.*' for all")
			}
			var streams connector.Streams
			if err := stream.loadAll(cmd, &streams); err != nil {
				return err
			}
			id, err := streams.RequestSnapshot(cmd.Context(), request)
			if id == "" {
				return err
			}
			_, printErr := fmt.Fprintf(cmd.OutOrStdout(), "Requested as %s. `millrace snapshot status` shows its "+
				"progress.\n", id)
			return errors.Join(err, printErr)
		},
	}
	stream.register(cmd.Flags())
	cmd.Flags().StringVar(&request.Where, "where", "", "send only the rows that meet this SQL `CONDITION`")
	cmd.AddCommand(snapshotStatusCommand(), snapshotCancelCommand())
	return cmd
}

func snapshotStatusCommand() *cobra.Command {
	var stream streamFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show running, waiting and failed snapshots",
		Example: `  millrace snapshot status -c millrace.yaml --json | jq '.jobs | length'`,
		Args:    noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			configs, err := stream.loadEachSinks(cmd)
			if err != nil {
				return err
			}
			return stream.printSections(cmd.OutOrStdout(), configs, asJSON, func(config connector.Config) (*section, error) {
				status, err := connector.Snapshots(cmd.Context(), config)
				if err != nil {
					return nil, err
				}
				return &section{describeSnapshots(status), struct {
					Name string `json:"name"`
					connector.SnapshotStatus
				}{config.Name, status}}, nil
			})
		},
	}
	stream.register(cmd.Flags())
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func snapshotCancelCommand() *cobra.Command {
	var stream streamFlags
	cmd := &cobra.Command{
		Use:     "cancel",
		Short:   "Cancel the running snapshot and all waiting ones",
		Example: `  millrace snapshot cancel -c millrace.yaml`,
		Args:    noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			configs, err := stream.loadEachSinks(cmd)
			if err != nil {
				return err
			}
			return stream.printSections(cmd.OutOrStdout(), configs, false, func(config connector.Config) (*section, error) {
				if err := connector.CancelSnapshots(cmd.Context(), config); err != nil {
					return nil, err
				}
				return &section{text: "The stream will cancel every snapshot requested so far. Rows already sent stay.\n"}, nil
			})
		},
	}
	stream.register(cmd.Flags())
	return cmd
}

func describeSnapshots(status connector.SnapshotStatus) string {
	var text strings.Builder
	line := func(label, format string, args ...any) {
		fmt.Fprintf(&text, "%-8s %s\n", label, report.Printable(fmt.Sprintf(format, args...)))
	}
	if len(status.Jobs) == 0 {
		text.WriteString("No snapshot is running.\n")
	}
	for _, job := range status.Jobs {
		switch {
		case job.Waiting:
			line("waiting", "%s  %s: the stream has not accepted the request yet", job.ID, job.What)
		case job.Waits != "":
			line("waiting", "%s  %s: %s", job.ID, job.What, job.Waits)
		case job.Table.Name == "":
			line("queued", "%s  %s", job.ID, job.What)
		case job.Rows == 0 && job.Estimate == 0:
			line("copying", "%s  %s: reading %s", job.ID, job.What, job.Table)
		default:
			line("copying", "%s  %s: %d of about %d rows of %s", job.ID, job.What, job.Rows, max(job.Rows, job.Estimate), job.Table)
		}
	}
	for _, job := range status.Failed {
		line("failed", "%s  %s", job.ID, strings.TrimPrefix(job.Table.String()+": ", ".: ")+job.Error)
	}
	for _, gap := range status.Gaps {
		line("gap", "from %s to %s, skipped at %s", gap.From, gap.To, gap.GivenUp.Format(time.RFC3339))
	}
	return text.String()
}
