// Bench measures Millrace beside Debezium, Canal and Maxwell: one after another,
// on the same binlog, broker and machine. docs/performance.md gives the method.
// It needs Linux, whose /proc it reads.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

type options struct {
	out, data string
	scale     float64
	runs      int
}

func main() {
	var o options
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.StringVar(&o.out, "out", "bench-results", "the `folder` for samples, tables, the chart and profiles; samples are added to those there")
	flags.StringVar(&o.data, "data", "", "a `folder` that keeps the loaded databases for later runs (default: they are removed)")
	flags.Float64Var(&o.scale, "scale", 1, "multiplies the size of every workload")
	flags.IntVar(&o.runs, "runs", 0, "the most runs of any measurement (default: up to five)")
	only := flags.String("only", "", "run the sections that match this `regexp`")
	loadOnly := flags.Bool("load", false, "only load the sections' databases, into -data")
	reportOnly := flags.Bool("report", false, "only write the tables and the chart, from the samples in -out")
	_ = flags.Parse(os.Args[1:]) // It exits on a fault.
	chosen, err := regexp.Compile(*only)
	if err != nil || o.scale <= 0 || flags.NArg() > 0 || *loadOnly && o.data == "" {
		fmt.Fprintln(os.Stderr, "bench: -only takes a regexp and -scale a positive number, -load needs -data, and there are no arguments")
		os.Exit(2)
	}

	// The harness and the peers' runners are made for tests, so the sections run as
	// subtests: each cleans up after itself, and one that fails does not end the rest.
	os.Args = []string{os.Args[0], "-test.v"}
	testing.Main(regexp.MatchString, []testing.InternalTest{{Name: "bench", F: func(t *testing.T) {
		must(t, os.MkdirAll(o.out, 0o700))
		b := &bench{options: o, root: t}
		for _, s := range sections {
			switch {
			case *reportOnly || !chosen.MatchString(s.name):
			case *loadOnly:
				t.Run(s.name, func(t *testing.T) { b.open(t, s.workload) })
			default:
				b.startKafka()
				t.Run(s.name, func(t *testing.T) { s.run(b.newStage(t, s.name, s.workload)) })
			}
		}
		if !*loadOnly {
			must(t, writeReport(o.out))
			t.Log("see", filepath.Join(o.out, tablesFile), "and", filepath.Join(o.out, chartFile))
		}
	}}}, nil, nil)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
