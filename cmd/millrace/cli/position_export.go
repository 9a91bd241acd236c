package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace-cdc/millrace/cmd/millrace/internal/migrate"
	"github.com/millrace-cdc/millrace/connector"
)

func positionExportCommand() *cobra.Command {
	var stream streamFlags
	var prefix, sink string
	cmd := &cobra.Command{
		Use:   "export debezium",
		Short: "Print the position as an offset from which Debezium can resume",
		Long: `Print a stopped stream's position as the body of Kafka Connect's
PATCH /connectors/NAME/offsets. Debezium then sends the changes that follow it.

The command changes nothing. It fails if a change would be lost, repeated or misread.`,
		Example:   `  millrace position export debezium --topic-prefix shop -c millrace.yaml > offsets.json`,
		ValidArgs: []string{"debezium"},
		Args:      cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !strings.EqualFold(strings.TrimSpace(strings.Join(args, "")), "debezium") {
				return usagef("name the connector to export to: only debezium is supported")
			}
			prefix := strings.TrimSpace(prefix)
			if prefix == "" {
				return usagef("give the connector's topic.prefix with --topic-prefix: Kafka Connect stores the offset under it")
			}
			config, err := stream.load(cmd)
			if err != nil {
				return err
			}
			at, err := connector.ExportPosition(cmd.Context(), config, sink)
			if err != nil {
				return err
			}
			return printJSON(cmd.OutOrStdout(), migrate.DebeziumOffsets(prefix, at))
		},
	}
	flags := cmd.Flags()
	stream.register(flags)
	flags.StringVar(&prefix, "topic-prefix", "", "the Debezium connector's topic.prefix `PREFIX` (required)")
	flags.StringVar(&sink, "sink", "", "export the position of the sink with this `NAME`, if the sinks differ")
	return cmd
}
