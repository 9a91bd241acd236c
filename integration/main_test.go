package integration_test

import (
	"flag"
	"os"
	"testing"
)

func TestMain(m *testing.M) {
	// These tests often wait for a server, so more can run than there are cores.
	// The command line is parsed later and overrides this.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}
