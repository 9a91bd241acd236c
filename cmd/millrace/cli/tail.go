package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace-cdc/millrace/cmd/millrace/internal/report"
	"github.com/millrace-cdc/millrace/connector"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

func (a *app) tailCommand() *cobra.Command {
	var stream streamFlags
	var options connector.TailOptions
	var lines string
	cmd := &cobra.Command{
		Use:   "tail [TABLE...]",
		Short: "Print the stream's Kafka messages in readable form",
		Long: `Print the last committed messages of the stream's topics, one per line, whatever
their format. A TABLE is database.table, a glob or a /regex/.`,
		Example: `  millrace tail -c millrace.yaml
  millrace tail shop.orders -c millrace.yaml -n 100 --follow`,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			options.Tables, options.Log = splitPatterns(args), a.log
			if len(args) > 0 && len(options.Tables) == 0 {
				return usagef("a TABLE is empty")
			}
			if options.Last, err = parseLines(lines); err != nil {
				return err
			}
			configs, err := stream.loadEachSinks(cmd)
			if err != nil {
				return err
			}
			err = (&connector.Streams{Configs: configs}).Tail(cmd.Context(), options, func(line *kafka.TailLine) error {
				_, err := fmt.Fprintln(cmd.OutOrStdout(), describeLine(line))
				return err
			})
			if options.Follow && errors.Is(err, context.Canceled) {
				return nil
			}
			return err
		},
	}
	flags := cmd.Flags()
	stream.register(flags)
	flags.StringVar(&stream.format, "format", "", "the message `FORMAT` that the stream runs with (default json)")
	flags.StringVar(&options.Sink, "sink", "", "read the Kafka sink with this `NAME` (default the first)")
	flags.StringVarP(&lines, "lines", "n", "10", "begin with the last `COUNT` messages, or all")
	flags.BoolVarP(&options.Follow, "follow", "f", false, "keep printing messages as they are committed")
	return cmd
}

// parseLines returns connector.TailOptions.Last.
func parseLines(text string) (int, error) {
	text = strings.TrimSpace(text)
	if strings.EqualFold(text, "all") {
		return -1, nil
	}
	count, err := strconv.Atoi(text)
	if err != nil || count < 0 {
		return 0, usagef("--lines must be a number or all, not %q", text)
	}
	return count, nil
}

func describeLine(line *kafka.TailLine) string {
	text := line.Text
	if line.Action == "ddl" {
		text = strings.Join(strings.Fields(text), " ")
	} else if line.Table.Name != "" {
		text = strings.TrimPrefix(line.Table.String(), ".") + "  " + text // a flattened row may lack the database
	}
	if line.Shard != "" {
		text = line.Shard + "  " + text
	}
	return report.Printable(fmt.Sprintf("%s  %s[%d]@%d  %-6s  %s",
		line.Time.UTC().Format("2006-01-02T15:04:05.000Z"), line.Topic, line.Partition, line.Offset, line.Action, text))
}
