package faults_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/sinks/kafka/cuts"
)

// One stream goes through a snapshot, a split transaction, the fallback, a crash and a rewind.
func TestCutsAreConsistent(t *testing.T) {
	eachShared(t, func(t *testing.T, server *harness.MySQL) {
		r := newRig(t, server)
		link := r.toKafkaByLink()
		delete(r.sink, "topic") // one for each table
		r.withBanks()
		r.withSmallBatches()
		r.openAccounts()
		r.sink["cuts"], r.Source["start"] = harness.Keys{"every": "10ms"}, "snapshot"
		r.CatchUp()
		if last := r.cut(); len(last.Copying) > 0 || len(last.Offsets) != len(banks) {
			t.Fatalf("the run has ended with the cut %+v", last)
		}

		back := r.binlogEnd()
		r.sql.Exec("BEGIN; " + book("checking", 0, 1, -7) + "; " + book("loans", 0, 1, 7) + "; COMMIT")
		process := r.run()
		r.command("wait", "--cut")
		note, insert := r.nextMark()
		link.cutAt(note)
		r.sql.Exec(strings.Join([]string{"BEGIN", book("checking", 0, bankRows, -5), insert, book("savings", 0, bankRows, 5), "COMMIT"}, "; "))
		link.awaitCut(process)
		r.awaitInDump(process, r.fallbackDir(), r.mark())
		process.Kill()
		link.mend()
		if r.checkpoint().Partial == nil {
			t.Fatal("the transaction was not split")
		}
		if result := r.Run("wait", "--timeout", "1s"); result.Code != 1 {
			t.Fatalf("wait has exit code %d while changes are in the fallback:\n%s", result.Code, result.Stderr)
		}
		r.CatchUp()

		// Right after this, checking[0] is as of the first transfer, and savings as of the second.
		r.command("position", "set", back, "--yes")
		r.CatchUp()
		all := r.auditCuts()
		if want := r.database + ".savings"; !slices.Contains(all[0].Copying, want) {
			t.Errorf("the first cut is %+v, and %s had not been copied", all[0], want)
		}
	})
}

func TestCutsOfAnIdleSource(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyPrivate.start(t).MySQL).toKafka(harness.SharedKafka(t))
	r.sink["cuts"] = true
	mentions(t, r.command("check", "--print", "topics"), "--topic "+r.Name+".cuts --partitions 1")
	mentions(t, r.command("check", "--print", "acls"), "--topic "+r.Name+".cuts")
	process := r.run()
	note := r.mark()
	// A session may set any time, and MariaDB logs that.
	r.sql.Exec("SET timestamp = UNIX_TIMESTAMP() + 86400; " + inserts("orders", 1, 2) + "; SET timestamp = DEFAULT")
	r.command("wait", "--cut", r.sql.Value("SELECT @@gtid_binlog_pos"))
	first := r.cut()

	now := r.nextSecond()
	moment, err := time.Parse(time.RFC3339, now)
	must(t, err)
	whileRunning(t, process, "a cut after "+now, func() bool { return !r.cut().Time().Before(moment) })
	later := r.cut("--at", now)
	if later.Time().Before(moment) || later.Time().After(time.Now()) || fmt.Sprint(later.Offsets) != fmt.Sprint(first.Offsets) {
		t.Errorf("the cut at %s is %+v, after %+v", now, later, first)
	}
	if result := r.Run("cut", "--at", "2099-01-01T00:00Z"); result.Code != 1 || !strings.Contains(result.Stderr, "no such cut exists yet") {
		t.Errorf("a cut of the future gives %+v", result)
	}

	lines := r.command("tail", r.database+".accounts")
	mentions(t, lines, "insert  "+r.database+`.accounts  id=-1 version=0 note="`+note)
	if strings.Count(lines, "\n") != 1 {
		t.Errorf("tail prints more than the table's one row:\n%s", lines)
	}
}

func TestCutsOfShards(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t)).toKafka(harness.SharedKafka(t))
	r.sink["cuts"] = true
	r.Config["shards"] = harness.Keys{"a": harness.Keys{"tables": r.database + ".accounts"}, "b": harness.Keys{"tables": r.database + ".orders"}}
	r.CatchUp()
	r.Start()
	r.sql.Exec(inserts("accounts", 0, 2) + "; " + inserts("orders", 0, 3))
	r.command("wait", "--cut")
	if lines := strings.Split(r.command("cut"), "\n"); len(lines) != 3 || !strings.Contains(lines[1], `"shard":"b"`) {
		t.Errorf("the cuts are %q", lines)
	}
	if lines := r.command("tail", "--shard", "b"); strings.Count(lines, "\n") != 3 || strings.Count(lines, " b  "+r.database+".orders ") != 3 {
		t.Errorf("of the topic that they share, shard b has:\n%s", lines)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	defer cancel()
	reader, err := cuts.NewReader(cuts.Options{Topic: r.Name + ".cuts", Shard: "a"}, kgo.SeedBrokers(r.kafka.Addrs...))
	must(t, err)
	defer reader.Close()
	for rows := 0; rows < 2; {
		cut, err := reader.Next(ctx, func(record *kgo.Record) error {
			rows += strings.Count(string(record.Value), `"shard":"a"`)
			return nil
		})
		if err != nil || cut.Shard != "a" || rows == 1 {
			t.Fatalf("got %d rows at the cut %+v, and %v", rows, cut, err)
		}
	}
}
