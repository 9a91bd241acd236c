// Bench measures Millrace against Debezium, Canal and Maxwell: one after another, on the same
// binlog, broker and machine. docs/performance.md gives the method. It needs Linux, whose /proc it reads.
package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
)

type options struct {
	out, data, release string
	scale              float64
	runs, peerRuns     int
	contenders         *regexp.Regexp
}

func main() {
	var o options
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.StringVar(&o.out, "out", "bench-results", "the `directory` for samples, tables, the chart and profiles; samples are added to those there")
	flags.StringVar(&o.data, "data", "", "a `directory` that keeps the loaded databases for later runs (default: they are removed)")
	flags.Float64Var(&o.scale, "scale", 1, "multiplies the size of every workload")
	flags.IntVar(&o.runs, "runs", 0, "the runs of each measurement (default: two to five, by section)")
	flags.IntVar(&o.peerRuns, "peer-runs", 0, "the same for Debezium, Canal and Maxwell, which take longer (default: as -runs)")
	flags.Func("release", "the `path` of a released millrace to measure beside this checkout", func(path string) (err error) {
		if path, err = exec.LookPath(path); err == nil {
			o.release, err = filepath.Abs(path)
		}
		return err
	})
	var chosen *regexp.Regexp
	regexpVar(flags, &chosen, "only", "run the sections that match this `regexp`")
	regexpVar(flags, &o.contenders, "contenders", "measure the contenders whose names, as in the tables, match this `regexp`")
	list := flags.Bool("list", false, "only list the sections")
	loadOnly := flags.Bool("load", false, "only load the sections' databases, into -data")
	reportOnly := flags.Bool("report", false, "only write the tables and the chart, from the samples in -out")
	_ = flags.Parse(os.Args[1:]) // It exits on an error.
	if o.scale <= 0 || min(o.runs, o.peerRuns) < 0 || flags.NArg() > 0 || *loadOnly && o.data == "" {
		fmt.Fprintln(os.Stderr, "bench: -scale, -runs and -peer-runs take positive numbers, -load needs -data, and there are no arguments")
		os.Exit(2)
	}
	selected := slices.DeleteFunc(slices.Clone(sections), func(s section) bool { return !chosen.MatchString(s.name) })
	if len(selected) == 0 {
		fmt.Fprintln(os.Stderr, "bench: -only matches no section; -list names them")
		os.Exit(2)
	}
	if *list {
		for _, s := range selected {
			fmt.Println(s.name)
		}
		return
	}

	// The harness and the peers' runners are made for tests, so the sections run as
	// subtests: each cleans up after itself, and one that fails does not end the rest.
	os.Args = []string{os.Args[0], "-test.v"}
	testing.Main(regexp.MatchString, []testing.InternalTest{{Name: "bench", F: func(t *testing.T) {
		must(t, os.Setenv("MILLRACE_TEST_BACKEND", "local")) // The servers' CPU time is read from /proc.
		must(t, os.MkdirAll(o.out, 0o700))
		b := &bench{options: o, root: t}
		for _, s := range selected {
			switch {
			case *reportOnly:
			case *loadOnly:
				t.Run(s.name, func(t *testing.T) { b.open(t, s.workload) })
			default:
				b.startKafka()
				t.Run(s.name, func(t *testing.T) {
					stage := b.newStage(t, s.name, s.workload)
					stage.warmBroker()
					s.run(stage)
				})
			}
		}
		if !*loadOnly {
			must(t, writeReport(o.out))
			t.Log("see", filepath.Join(o.out, tablesFile), "and", filepath.Join(o.out, chartFile))
		}
	}}}, nil, nil)
}

// regexpVar defines a flag whose default matches everything.
func regexpVar(flags *flag.FlagSet, pattern **regexp.Regexp, name, usage string) {
	*pattern = regexp.MustCompile("")
	flags.Func(name, usage, func(text string) (err error) {
		*pattern, err = regexp.Compile(text)
		return err
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
