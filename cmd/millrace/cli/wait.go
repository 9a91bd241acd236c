package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-cdc/millrace/connector"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

func (a *app) waitCommand() *cobra.Command {
	var stream streamFlags
	var options connector.WaitOptions
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "wait [GTID-SET]",
		Short: "Wait until changes are in Kafka",
		Long: `Exit with 0 once the transactions of GTID-SET are in Kafka. Without a GTID-SET, wait
for everything that the source has committed so far.

The command also waits for an initial snapshot. Changes in a fallback do not count.`,
		Example: `  mysql shop < migration.sql && millrace wait -c millrace.yaml --timeout 5m
  millrace wait 3e11fa47-71ca-11e1-9e33-c80aa9429562:1-42 -c millrace.yaml

  # Get a cut that includes everything committed so far
  millrace wait --cut -c millrace.yaml && millrace cut -c millrace.yaml`,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			load := stream.loadEach
			if len(args) > 0 {
				load = stream.loadEachSinks
				if options.GTIDs, err = parseGTIDArguments(args); err != nil {
					return err
				}
			}
			configs, err := load(cmd)
			if err == nil && len(args) > 0 {
				_, err = sole("a GTID set", configs)
			}
			if err != nil {
				return err
			}
			ctx := cmd.Context()
			if timeout > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeoutCause(ctx, timeout, fmt.Errorf("gave up after %v", timeout))
				defer cancel()
			}
			options.Log = a.log
			return (&connector.Streams{Configs: configs}).Wait(ctx, options)
		},
	}
	flags := cmd.Flags()
	stream.register(flags)
	flags.StringVar(&options.Sink, "sink", "", "wait only for the Kafka sink with this `NAME` (default all)")
	flags.BoolVar(&options.Cut, "cut", false, "also wait for a cut that includes those changes")
	flags.Var((*durationFlag)(&timeout), "timeout", "exit with 1 after this `TIME`; 0 is no limit")
	return cmd
}

// parseGTIDArguments accepts a set as the mysql client prints it: with \n after each comma, or with
// line breaks at which the shell has split it.
func parseGTIDArguments(args []string) (change.GTIDSet, error) {
	set, err := change.ParseGTIDSet(strings.ReplaceAll(strings.Join(args, ","), `\n`, ""))
	switch {
	case err != nil:
		return set, usagef("GTID-SET: %w", err)
	case set.IsZero():
		return set, usagef("GTID-SET is empty: omit it to wait for everything committed so far")
	}
	return set, nil
}
