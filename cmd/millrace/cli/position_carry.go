package cli

import (
	"github.com/spf13/cobra"

	"github.com/millrace-cdc/millrace/connector"
)

func positionCarryCommand() *cobra.Command {
	return carryPlanCommand(&cobra.Command{
		Use:   "carry FROM TO",
		Short: "Give a renamed or moved sink its former checkpoint",
		Long: `Give the sink TO the checkpoint that the former sink FROM left behind, after
delivering the changes in FROM's fallback. Run this with the new configuration, while
the stream is stopped. If only state_topic or dir has changed, FROM and TO are the same.

The command prints its plan, and changes nothing without --yes.`,
		Example: `  # The sink had no name, and so was named after its type
  millrace position carry kafka primary -c millrace.yaml --yes`,
		Args: cobra.ExactArgs(2),
	}, func(cmd *cobra.Command, config connector.Config, args []string) (*connector.CarryPlan, error) {
		return connector.PlanCarry(cmd.Context(), config, args[0], args[1])
	})
}

func positionDropCommand() *cobra.Command {
	return carryPlanCommand(&cobra.Command{
		Use:   "drop NAME",
		Short: "Discard the checkpoint and fallback of a former sink",
		Long: `Discard the checkpoint and the fallback that the former sink NAME left behind. Its
topics and dumps keep their messages. Run this with the new configuration.

The command prints what would be discarded, and changes nothing without --yes.`,
		Example: `  millrace position drop kafka -c millrace.yaml --yes`,
		Args:    cobra.ExactArgs(1),
	}, func(cmd *cobra.Command, config connector.Config, args []string) (*connector.CarryPlan, error) {
		return connector.PlanDrop(cmd.Context(), config, args[0])
	})
}

func carryPlanCommand(
	cmd *cobra.Command, makePlan func(*cobra.Command, connector.Config, []string) (*connector.CarryPlan, error),
) *cobra.Command {
	var stream streamFlags
	var yes bool
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		configs, err := stream.loadEachSinks(cmd)
		if err != nil {
			return err
		}
		plan, err := planEach(configs, func(config connector.Config) (*connector.CarryPlan, error) { return makePlan(cmd, config, args) })
		if err != nil {
			return err
		}
		return showAndApply(cmd, plan, yes)
	}
	stream.register(cmd.Flags())
	cmd.Flags().BoolVar(&yes, "yes", false, "apply the plan")
	return cmd
}
