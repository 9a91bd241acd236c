package cli

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-cdc/millrace/connector"
	"github.com/millrace-cdc/millrace/sinks/kafka/cuts"
)

func cutCommand() *cobra.Command {
	var stream streamFlags
	var options connector.CutOptions
	var at string
	cmd := &cobra.Command{
		Use:   "cut",
		Short: "Print a consistent cut",
		Long: `Print the newest consistent cut as one line of JSON. A consumer that reads every
partition up to, but not including, the cut's offsets has all tables as of one commit.

The Kafka sink must have cuts set. With shards, each shard gets a line.`,
		Example: `  millrace cut -c millrace.yaml | jq .offsets
  millrace cut -c millrace.yaml --at 2026-03-01T00:00:00Z`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if at != "" {
				if options.At, err = connector.ParseTime(at, time.Now()); err != nil {
					return usagef("--at: %w", err)
				}
			}
			configs, err := stream.loadEachSinks(cmd)
			if err != nil {
				return err
			}
			found, errs := askEach(configs, func(config connector.Config) (*cuts.Cut, error) {
				return connector.FindCut(cmd.Context(), config, options)
			})
			for _, cut := range found {
				if cut != nil {
					errs = append(errs, json.NewEncoder(cmd.OutOrStdout()).Encode(cut))
				}
			}
			return errors.Join(errs...)
		},
	}
	flags := cmd.Flags()
	stream.register(flags)
	flags.StringVar(&at, "at", "", "print the first cut that includes all changes committed before this `TIME`, "+
		"or an age such as 1h")
	flags.StringVar(&options.Sink, "sink", "", "read the Kafka sink with this `NAME` (default the first that writes cuts)")
	return cmd
}
