package integration_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/integration/internal/workload"
)

var seqMember = regexp.MustCompile(`"seq":\d+`)

// TestRewindAcrossRandomDDL moves a stream back and forth over a random workload, each time on a
// new machine. From each position it must send what it first sent from there.
func TestRewindAcrossRandomDDL(t *testing.T) {
	const stretches, first = 4, 20
	seed := *randomSeed
	if seed == 0 {
		seed = rand.Uint64()
	}
	for _, version := range harness.Versions() {
		t.Run(string(version), func(t *testing.T) {
			t.Parallel()
			options := harness.MySQLOptions{NoGTIDs: seed%2 == 0} // and no row metadata, which could stand in for the history
			t.Logf("-random.seed=%d -random.steps=%d", seed, *randomSteps)
			server, kafka := harness.StartMySQL(t, version, options).MySQL, harness.SharedKafka(t)
			database := server.NewDatabase(t)
			sql, generator := server.Connect(t, database), workload.New(seed, version, server.Connect(t, ""))
			sql.Exec(workload.Setup)
			work := func(steps int) {
				for range steps {
					if step := generator.Next(); sql.Try(step.SQL) == nil {
						step.Accepted()
					} else {
						sql.Exec("ROLLBACK; SET binlog_row_image = FULL")
					}
				}
			}
			work(first) // so that only the server gives the first tables' definitions
			stream := harness.NewStream(t, server, database+".*")
			stream.ToKafka(kafka)
			stream.ToFile()
			catchUp := func() (sent [2][]string) {
				stream.CatchUp()
				for sink, messages := range [][][]byte{stream.Produced(kafka), stream.Dumped()} {
					for _, message := range messages {
						sent[sink] = append(sent[sink], seqMember.ReplaceAllString(string(message), ""))
					}
				}
				return sent
			}

			var places []string
			var before [][2][]string // what had been sent at each place
			for range stretches {
				before = append(before, catchUp())
				file, offset := sql.BinlogEnd()
				places = append(places, fmt.Sprintf("%s:%d", file, offset))
				work(*randomSteps / 2 / stretches)
			}
			original := catchUp()
			sent := original
			for _, moves := range [][]int{{0}, {3, 1}, {0, 2}, {-1, 1}} { // -1 is latest
				for _, place := range moves {
					if err := os.RemoveAll(stream.StateDir); err != nil {
						t.Fatal(err)
					}
					mustRun(t, stream, "position", "set", append([]string{"latest"}, places...)[place+1], "--yes")
				}
				again := catchUp()
				for sink, name := range []string{"Kafka", "the dump"} {
					want, got := original[sink][len(before[moves[len(moves)-1]][sink]):], again[sink][len(sent[sink]):]
					if len(want) == 0 {
						t.Fatal("the workload has sent nothing")
					}
					expectSameMessages(t, fmt.Sprintf("%s after the moves %v", name, moves), got, want)
				}
				sent = again
			}
		})
	}
}

func expectSameMessages(t *testing.T, what string, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("%s: message %d is\n%.2000s\nand was\n%.2000s", what, i, got[i], want[i])
		}
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%s: %d messages, want %d", what, len(got), len(want))
	}
}
