package main

import (
	"encoding/json"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-cdc/millrace/connector"
)

func cutCommand() *cobra.Command {
	var stream streamFlags
	var options connector.CutOptions
	var at string
	cmd := &cobra.Command{
		Use:   "cut",
		Short: "Print a consistent cut",
		Long: `Print the newest cut as one line of JSON. A consumer that reads every partition up to,
but not including, its offsets holds all tables as of one commit. The Kafka sink must
have the key cuts.`,
		Example: `  millrace cut -c millrace.yaml | jq .offsets
  millrace cut -c millrace.yaml --at 2026-03-01T00:00:00Z`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if at != "" {
				if options.At, err = connector.ParseTime(at, time.Now()); err != nil {
					return usagef("--at: %w", err)
				}
			}
			config, err := stream.loadSinks(cmd)
			if err != nil {
				return err
			}
			cut, err := connector.FindCut(cmd.Context(), config, options)
			if err != nil {
				return err
			}
			return json.NewEncoder(cmd.OutOrStdout()).Encode(cut)
		},
	}
	flags := cmd.Flags()
	stream.register(flags)
	flags.StringVar(&at, "at", "", "print the first cut that has all changes committed before this `TIME`, or an age such as 1h")
	flags.StringVar(&options.Sink, "sink", "", "ask the Kafka sink of this `NAME` (default the first that writes cuts)")
	return cmd
}
