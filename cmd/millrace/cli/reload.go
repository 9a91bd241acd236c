package cli

import (
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/millrace-cdc/millrace/connector"
)

// reloading makes SIGHUP reload the files, until the returned function is called. If the
// configuration cannot be read twice, it returns nil, and SIGHUP ends the process as usual.
func (f *streamFlags) reloading(cmd *cobra.Command, cluster string, watch bool) (_ *connector.Reload, stop func(), _ error) {
	if len(f.files) == 0 || slices.ContainsFunc(f.files, isPipe) {
		if watch {
			return nil, nil, usagef("--watch needs -c with files or directories, not a pipe")
		}
		return nil, func() {}, nil
	}
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	reload := &connector.Reload{Signal: hangups, Load: func() ([]connector.Config, error) {
		streams := connector.Streams{Cluster: cluster}
		err := f.loadAll(cmd, &streams)
		return streams.Configs, err
	}}
	if watch {
		reload.Watch = f.files
	}
	return reload, func() { signal.Stop(hangups) }, nil
}

func isPipe(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir() && !info.Mode().IsRegular()
}
