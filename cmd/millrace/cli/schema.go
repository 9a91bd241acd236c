package cli

import (
	"github.com/spf13/cobra"

	"github.com/millrace-cdc/millrace/connector"
)

func schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of configuration files",
		Long: `Print the JSON Schema of configuration files, which editors use to complete keys
and mark errors. The schema has each key's type, allowed values and default. Rules that
involve several keys are checked only when a file is loaded.`,
		Example: `  millrace schema > millrace.schema.json

  # Then, as the first line of a YAML file:
  # yaml-language-server: $schema=millrace.schema.json`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return printJSON(cmd.OutOrStdout(), connector.ConfigSchema())
		},
	}
}
