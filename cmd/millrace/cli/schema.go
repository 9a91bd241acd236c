package cli

import (
	"github.com/spf13/cobra"

	"github.com/millrace-cdc/millrace/connector"
)

func schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of configuration files",
		Long: `Print the JSON Schema of configuration files, with which an editor completes
keys and marks mistakes. It knows each key's type, choices and default; what
depends on other keys is found only when a file is loaded.`,
		Example: `  millrace schema > millrace.schema.json

  # Then, as the first line of a YAML file:
  # yaml-language-server: $schema=millrace.schema.json`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return printJSON(cmd.OutOrStdout(), connector.ConfigSchema())
		},
	}
}
