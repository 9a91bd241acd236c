package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A figure names one result of a run, with its unit.
type figure string

const (
	rowCount     figure = "rows"
	duration     figure = "seconds"
	rate         figure = "rows_per_second"
	cpu          figure = "cpu_seconds_per_million"
	brokerCPU    figure = "broker_cpu_seconds_per_million"
	sourceCPU    figure = "source_cpu_seconds_per_million"
	memory       figure = "peak_mib"
	firstMessage figure = "first_message_seconds"
	p50          figure = "p50_ms"
	p99          figure = "p99_ms"
	// These are shares of a CPU profile, in percent. Only decode and the runtime's work spread over cores.
	receiveShare figure = "receive_percent"
	parseShare   figure = "parse_percent"
	decodeShare  figure = "decode_percent"
	sendShare    figure = "send_percent"
	runtimeShare figure = "runtime_percent"
	serialShare  figure = "largest_serial_percent"
	// otherCores is how busy the machine was with anything but the run.
	otherCores figure = "other_cores"
	load       figure = "load_average"
)

type figures map[figure]float64

func (f figures) String() string {
	var text []string
	for _, name := range slices.Sorted(maps.Keys(f)) {
		text = append(text, fmt.Sprintf("%s=%s", name, rounded(f[name])))
	}
	return strings.Join(text, " ")
}

// A sample is one run, and one line of samplesFile.
type sample struct {
	Time      time.Time `json:"time"`
	Table     string    `json:"table"`
	Contender string    `json:"contender"`
	Figures   figures   `json:"figures"`
}

const samplesFile = "samples.jsonl"

// record saves a sample at once, so that an interrupted benchmark keeps what it has.
func (s *stage) record(contender string, result figures) {
	result[load] = loadAverage(s.t)
	s.t.Log(result)
	if s.t.Failed() {
		return
	}
	for name, value := range result {
		result[name] = math.Round(value*1000) / 1000
	}
	table, _, _ := strings.Cut(s.section, "/")
	file, err := os.OpenFile(filepath.Join(s.out, samplesFile), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	must(s.t, err)
	must(s.t, cmp.Or(json.NewEncoder(file).Encode(sample{time.Now().UTC().Truncate(time.Second), table, contender, result}), file.Close()))
}

func readSamples(dir string) (samples []sample, err error) {
	file, err := os.Open(filepath.Join(dir, samplesFile))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil // as after a run of profiles alone
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	for lines := json.NewDecoder(file); ; {
		var s sample
		if err := lines.Decode(&s); errors.Is(err, io.EOF) {
			return samples, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", file.Name(), err)
		}
		samples = append(samples, s)
	}
}

// A series is all runs of one contender in one table.
type series struct {
	table, contender string
	runs             []figures
	// disturbed is true if the machine was not otherwise quiet during any of the runs.
	disturbed bool
}

// disturbance is the share of a core, used by others, above which a run is discarded.
const disturbance = 0.25

// collate groups samples in the order of their first appearance.
func collate(samples []sample) (all []series) {
	for _, s := range samples {
		i := slices.IndexFunc(all, func(other series) bool { return other.table == s.Table && other.contender == s.Contender })
		if i < 0 {
			i, all = len(all), append(all, series{table: s.Table, contender: s.Contender})
		}
		all[i].runs = append(all[i].runs, s.Figures)
	}
	for i, s := range all {
		quiet := slices.DeleteFunc(slices.Clone(s.runs), func(run figures) bool { return run[otherCores] >= disturbance })
		all[i].disturbed = len(quiet) == 0
		if len(quiet) > 0 {
			all[i].runs = quiet
		}
	}
	return all
}

// values returns a figure of each run that has it, in ascending order.
func (s series) values(name figure) (values []float64) {
	for _, run := range s.runs {
		if value, ok := run[name]; ok {
			values = append(values, value)
		}
	}
	slices.Sort(values)
	return values
}

func median(sorted []float64) float64 { return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2 }

// percentile returns the smallest value that the given percentage of values do not exceed.
func percentile(values []float64, percent int) float64 {
	return slices.Sorted(slices.Values(values))[(len(values)*percent+99)/100-1]
}
