package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-cdc/millrace/cmd/millrace/internal/report"
	"github.com/millrace-cdc/millrace/connector"
)

func positionCommand() *cobra.Command {
	var stream streamFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "position",
		Short: "Show each sink's binlog position",
		Long: `Show each sink's binlog position, GTID set and Kafka offsets.
This is safe to run while the stream runs.`,
		Example: `  millrace position -c millrace.yaml
  millrace position -c millrace.yaml --json | jq -r '.sinks[].checkpoint.gtids'`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			configs, err := stream.loadEachSinks(cmd)
			if err != nil {
				return err
			}
			return stream.printSections(cmd.OutOrStdout(), configs, asJSON, func(config connector.Config) (*section, error) {
				progress, err := connector.Positions(cmd.Context(), config)
				if err != nil { // a sink that could not be read must not look like one with no checkpoint
					progress = slices.DeleteFunc(progress, func(p connector.SinkProgress) bool { return p.Checkpoint == nil && p.Fallback == nil })
				}
				var text strings.Builder
				err = errors.Join(err, report.Text(&text, progress))
				return &section{text.String(), report.Document(config.Name, progress)}, err
			})
		},
	}
	stream.register(cmd.Flags())
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.AddCommand(positionSetCommand(), positionCarryCommand(), positionDropCommand(), positionRestoreCommand(), positionExportCommand())
	return cmd
}

func positionSetCommand() *cobra.Command {
	var stream streamFlags
	var move connector.Move
	var yes bool
	cmd := &cobra.Command{
		Use:   "set [TO]",
		Short: "Move the checkpoint of a paused or stopped stream",
		Long: `Move a paused or stopped stream to TO, which is one of:

  latest, earliest    the end or the start of the binlog
  FILE:POS            a binlog position
  a GTID set          the point after those transactions
  a time or an age    such as 2026-03-01T12:00:00Z or 1h
  next                skip one transaction
  snapshot            the end of the binlog, with a new snapshot of all tables;
                      use this to recover from a purged binlog

The command prints what would be skipped or repeated, and changes nothing without
--yes. It refuses a position from which the stream could not continue.`,
		Example: `  # Recover from a purged binlog: see what would be skipped, then do it
  millrace position set snapshot -c millrace.yaml
  millrace position set snapshot -c millrace.yaml --yes

  # Skip a transaction that stops the stream
  millrace position set next -c millrace.yaml --yes

  # Resend the changes from a position to one sink
  millrace position set binlog.000042:157 --sink kafka -c millrace.yaml --yes

  # Keep the position, and reread a table's definition from the server
  millrace position set --reread shop.orders -c millrace.yaml --yes`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			move.To, move.Reread = strings.TrimSpace(strings.Join(args, "")), splitPatterns(move.Reread)
			move.ForgetNames = splitPatterns(move.ForgetNames)
			if move.To == "" && len(move.Reread)+len(move.ForgetNames) == 0 {
				return usagef("say where to move the stream, or name tables with --reread or --forget-names")
			}
			configs, err := stream.loadEach(cmd)
			if err == nil && !suitsEveryStream(move.To) {
				_, err = sole(fmt.Sprintf("a move to %.60q", move.To), configs)
			}
			if err != nil {
				return err
			}
			plan, err := planEach(configs, func(config connector.Config) (*connector.MovePlan, error) {
				return connector.PlanMove(cmd.Context(), config, move)
			})
			if err != nil {
				return err
			}
			return showAndApply(cmd, plan, yes)
		},
	}
	flags := cmd.Flags()
	stream.register(flags)
	flags.StringSliceVar(&move.Sinks, "sink", nil, "move only the sink with this `NAME` (default all)")
	flags.StringArrayVar(&move.Reread, "reread", nil, "reread from the server the definitions of the tables that "+
		"match `PATTERN`")
	flags.StringArrayVar(&move.ForgetNames, "forget-names", nil, "drop the column rules that the tables matching "+
		"`PATTERN` have inherited through renames")
	flags.BoolVar(&yes, "yes", false, "apply the plan")
	return cmd
}

// suitsEveryStream reports whether a target means the same on any server.
func suitsEveryStream(to string) bool {
	_, err := connector.ParseTime(to, time.Now())
	return err == nil || slices.Contains([]string{"", "latest", "earliest", "snapshot"}, strings.ToLower(to))
}

// A plan is a change that the operator sees before it is made.
type plan interface {
	fmt.Stringer
	Apply(context.Context) error
}

func showAndApply(cmd *cobra.Command, plan plan, yes bool) error {
	out := cmd.OutOrStdout()
	if _, err := fmt.Fprintln(out, printableLines(plan.String())); err != nil {
		return err // never apply a plan that could not be shown
	}
	if !yes {
		fmt.Fprintln(out, "\nNothing was changed. Add --yes to apply this plan.")
		return nil
	}
	if err := plan.Apply(cmd.Context()); err != nil {
		return err
	}
	fmt.Fprintln(out, "\nDone.")
	return nil
}
