package main

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

const ticksPerSecond = 100 // USER_HZ, on every architecture that we build for

// A reading is the state of a run at one moment. CPU is in seconds, user and system.
type reading struct {
	at       time.Time
	progress int64

	contender, broker, source, bench, machine float64
}

func (s *stage) read(pid int) reading {
	return reading{
		at: time.Now(), contender: cpuOf(s.t, pid), broker: cpuOf(s.t, s.kafka.Brokers[0].PID()),
		source: cpuOf(s.t, s.server.PID()), bench: cpuOf(s.t, os.Getpid()), machine: cpuOfMachine(s.t),
	}
}

// readHere is a reading for which this process is the contender.
func (s *stage) readHere() reading {
	r := s.read(os.Getpid())
	r.bench = 0
	return r
}

// figuresBetween describes the delivery of rows between two readings.
func figuresBetween(from, to reading, rows int) figures {
	millions := float64(rows) / 1e6
	seconds := to.at.Sub(from.at).Seconds()
	return figures{
		rowCount:   float64(rows),
		duration:   seconds,
		rate:       float64(rows) / seconds,
		cpu:        (to.contender - from.contender) / millions,
		brokerCPU:  (to.broker - from.broker) / millions,
		sourceCPU:  (to.source - from.source) / millions,
		otherCores: max(0, to.others()-from.others()) / seconds,
	}
}

func (r reading) others() float64 { return r.machine - r.contender - r.broker - r.source - r.bench }

func cpuOf(t testing.TB, pid int) float64 {
	stat := readProc(t, "%d/stat", pid)
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	return (number(t, fields[11]) + number(t, fields[12])) / ticksPerSecond
}

// cpuOfMachine counts all but idle time, including steal time.
func cpuOfMachine(t testing.TB) (seconds float64) {
	line, _, _ := bytes.Cut(readProc(t, "stat"), []byte("\n"))
	fields := strings.Fields(string(line))
	for _, i := range []int{1, 2, 3, 6, 7, 8} {
		seconds += number(t, fields[i]) / ticksPerSecond
	}
	return seconds
}

func peakMiB(t testing.TB, pid int) float64 {
	_, rest, _ := strings.Cut(string(readProc(t, "%d/status", pid)), "VmHWM:")
	return number(t, strings.Fields(rest)[0]) / 1024
}

// forgetPeak lowers a process's VmHWM to what it holds now.
func forgetPeak(t testing.TB, pid int) {
	must(t, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0o600))
}

func loadAverage(t testing.TB) float64 {
	return number(t, strings.Fields(string(readProc(t, "loadavg")))[0])
}

func readProc(t testing.TB, format string, args ...any) []byte {
	text, err := os.ReadFile("/proc/" + fmt.Sprintf(format, args...))
	must(t, err)
	return text
}

func number(t testing.TB, text string) float64 {
	value, err := strconv.ParseFloat(text, 64)
	must(t, err)
	return value
}
