package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "millrace", describeBuild(a.version))
			return err
		},
	}
}

// describeBuild falls back on the version that Go derives from the checkout.
func describeBuild(version string) string {
	var derived string
	if info, ok := debug.ReadBuildInfo(); ok {
		derived = info.Main.Version
	}
	return fmt.Sprintf("%s %s %s/%s", cmp.Or(version, derived, "(devel)"), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
