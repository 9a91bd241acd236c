package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace-cdc/millrace/connector"
)

func (a *app) runCommand() *cobra.Command {
	var stream streamFlags
	var until string
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Stream changes until stopped",
		Long: `Stream changes until stopped, going on from each sink's checkpoint.

Flags serve without a file, or override it. With no sink, messages go to standard
output and no checkpoint is kept. SIGINT or SIGTERM finishes the batch under way;
a second signal does not wait.`,
		Example: `  # Watch a database's changes
  millrace run --source mysql://root@127.0.0.1:3306 --tables 'shop.*'

  # Send them to Kafka
  millrace run --source mysql://root@127.0.0.1:3306 --kafka 127.0.0.1:9092

  # Send the rows that the tables hold, as well as their changes
  millrace run -c millrace.yaml --start snapshot

  # Deliver what has been committed so far, then exit
  millrace run -c millrace.yaml --until caught-up`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			caughtUp := strings.EqualFold(until, "caught-up")
			if cmd.Flag("until").Changed && !caughtUp {
				return usagef("--until takes only caught-up")
			}
			config, err := stream.load(cmd)
			if err != nil {
				return err
			}
			return connector.Run(cmd.Context(), config, connector.RunOptions{Log: a.log, UntilCaughtUp: caughtUp, OnSnapshot: a.onSnapshot(config)})
		},
	}
	flags := cmd.Flags()
	stream.register(flags)
	flags.StringVar(&stream.format, "format", "", "the message `FORMAT` of every sink (default json)")
	flags.StringVar(&stream.start, "start", "", "`WHERE` to begin with no checkpoint: latest (default), snapshot, earliest, FILE:POS, a GTID set or a time")
	flags.StringVar(&until, "until", "", "with `caught-up`, exit once all that was committed at the start is delivered")
	return cmd
}
