package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace-cdc/millrace/cmd/millrace/internal/migrate"
)

func importCommand() *cobra.Command {
	var force, fromTable bool
	var position, worker string
	cmd := &cobra.Command{
		Use:   "import",
		Short: "Convert the configuration and position of Canal, Debezium or Maxwell",
		Long: `Print a Millrace configuration that sends the same messages to the same topics and
partitions. Passwords become environment variables. Comments in the output list every
setting that was not carried over. If one of those would change the messages, the
command fails.

The command changes nothing. Stop the old connector before you import its position.`,
		Example: `  millrace import canal conf/shop/instance.properties --position conf/shop/meta.dat > shop.yaml
  millrace import debezium shop.json --worker connect.properties --position offsets.json > shop.yaml
  millrace import maxwell config.properties --position > shop.yaml`,
		Args: noArgs,
		RunE: needsSubcommand,
	}
	cmd.PersistentFlags().BoolVar(&force, "force", false, "print the configuration even if the messages would differ")
	program := func(name, short string, translate func(cmd *cobra.Command, path string) (migrate.Result, error)) *cobra.Command {
		sub := &cobra.Command{
			Use: name + " FILE", Short: short, Args: cobra.ExactArgs(1),
			RunE: func(cmd *cobra.Command, args []string) error {
				result, err := translate(cmd, args[0])
				if err != nil {
					return err
				}
				return printImport(cmd, result, force)
			},
		}
		cmd.AddCommand(sub)
		return sub
	}
	program("canal", "Convert an instance.properties, with the canal.properties beside or above it",
		func(_ *cobra.Command, path string) (migrate.Result, error) { return migrate.Canal(path, position) },
	).Flags().StringVar(&position, "position", "", "import the position from this `FILE`: meta.dat, "+
		"or a copy of the cursor in ZooKeeper")

	debezium := program("debezium", "Convert a connector's JSON, properties or Strimzi resource",
		func(_ *cobra.Command, path string) (migrate.Result, error) {
			return migrate.Debezium(path, worker, position)
		})
	debezium.Flags().StringVar(&worker, "worker", "", "the `FILE` of the Connect worker's properties, for its brokers and converters")
	debezium.Flags().StringVar(&position, "position", "",
		"import the position from this `FILE`: the JSON of GET /connectors/NAME/offsets, a standalone offsets file, "+
			"or a dump of the offsets topic")

	program("maxwell", "Convert a config.properties",
		func(cmd *cobra.Command, path string) (migrate.Result, error) {
			return migrate.Maxwell(cmd.Context(), path, fromTable)
		},
	).Flags().BoolVar(&fromTable, "position", false, "import the position from Maxwell's positions table, "+
		"on the server that the file names")
	return cmd
}

func printImport(cmd *cobra.Command, result migrate.Result, force bool) error {
	if len(result.Differences) > 0 && !force {
		return fmt.Errorf("these settings cannot be carried over, so the messages would differ:\n  %s\nfix them, "+
			"or add --force to import anyway",
			strings.Join(result.Differences, "\n  "))
	}
	for _, difference := range result.Differences {
		fmt.Fprintln(cmd.ErrOrStderr(), "not carried over:", difference)
	}
	for _, warning := range result.Warnings {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
	}
	_, err := io.WriteString(cmd.OutOrStdout(), result.YAML)
	return err
}
