package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set for a release, with -ldflags "-X main.version=v1.2.3".
var version string

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "millrace", describeBuild())
			return err
		},
	}
}

// describeBuild falls back on the version that Go derives from the checkout.
func describeBuild() string {
	var derived string
	if info, ok := debug.ReadBuildInfo(); ok {
		derived = info.Main.Version
	}
	return fmt.Sprintf("%s %s %s/%s", cmp.Or(version, derived, "(devel)"), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
