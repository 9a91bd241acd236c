package cli

import (
	"github.com/spf13/cobra"

	"github.com/millrace-cdc/millrace/connector"
)

func positionRestoreCommand() *cobra.Command {
	var stream streamFlags
	var yes bool
	cmd := &cobra.Command{
		Use:   "restore",
		Short: "Rebuild a deleted state topic from the local checkpoint",
		Long: `Rebuild the state topic of each Kafka sink that has lost it, from the local
checkpoint and the fallback. Run it on the machine that last ran the stream.

The command prints what would be repeated, and changes nothing without --yes.`,
		Example: `  millrace position restore -c millrace.yaml
  millrace position restore -c millrace.yaml --yes`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			configs, err := stream.loadEachSinks(cmd)
			if err != nil {
				return err
			}
			plan, err := planEach(configs, func(config connector.Config) (*connector.RestorePlan, error) {
				return connector.PlanRestore(cmd.Context(), config)
			})
			if err != nil {
				return err
			}
			return showAndApply(cmd, plan, yes)
		},
	}
	stream.register(cmd.Flags())
	cmd.Flags().BoolVar(&yes, "yes", false, "apply the plan")
	return cmd
}
