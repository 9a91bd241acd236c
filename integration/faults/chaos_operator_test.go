package faults_test

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// operatorActions are faults that an operator causes. Those that make the stream send something on
// purpose note it in the ledger, so that the audit stays exact.
func operatorActions() []fault {
	actions := []fault{
		{"repair", 2, (*chaos).repairDrift},
		{"rewind", 2, (*chaos).rewind},
		{"change the configuration", 2, (*chaos).reconfigure},
		{"remove local files", 3, (*chaos).removeLocalFiles},
	}
	if *chaosDuration < time.Minute { // One quota would outlast the whole run.
		return actions
	}
	return append(actions,
		fault{"set a produce quota", 1, (*chaos).limitProduce},
		fault{"set a fetch quota", 1, (*chaos).limitFetch},
	)
}

// repairDrift changes three rows without logging them, and kills the stream as it repairs them.
func (c *chaos) repairDrift() {
	if c.preparedXAs > 0 { // Without GTIDs, verify would wait for its locks.
		return
	}
	c.marks++
	stale := c.marks*1000 + 900 // above the rows of an XA transaction
	extra, missing := stale+1, stale+2
	c.sql.Exec(inserts("orders", stale, missing))
	c.settle()

	servers := []*harness.PrivateMySQL{c.primary}
	if c.standby != nil {
		c.standby.AwaitReplication(c.t, c.primary)
		servers = append(servers, c.standby)
	}
	note := func(id int) string { return c.sql.Value("SELECT note FROM orders WHERE id = ?", id) }
	c.ledger.drift[rowKey{"orders", stale}] = &row{ID: stale, Note: note(stale)}
	c.ledger.drift[rowKey{"orders", extra}] = &row{ID: extra, Note: note(extra)}
	c.ledger.drift[rowKey{"orders", missing}] = nil
	for _, server := range servers {
		session := server.Connect(c.t, c.database)
		session.Exec("SET sql_log_bin = 0; UPDATE orders SET version = 1 WHERE id = ?; DELETE FROM orders WHERE id = ?; "+
			inserts("orders", missing, missing+1), stale, extra)
		session.Close()
	}

	if found := c.verify("--repair"); found != 3 {
		c.t.Fatalf("verify finds %d keys that differ, want 3", found)
	}
	c.linger()
	c.restart()
	if left := c.verify(); left > 0 {
		c.t.Fatalf("%d keys still differ after the repair", left)
	}
	c.settle()
}

var plannedStep = regexp.MustCompile(`(?m)^sink (\S+)\n  from  (\S+).*\n  to    (\S+).*((?:\n  .*)*)`)

// rewind moves one sink or both back, and kills the stream as it sends those changes again.
func (c *chaos) rewind() {
	if c.preparedXAs > 0 { // A rewind forgets them, and says so.
		return
	}
	c.settle()
	since := c.seqs()
	back := c.binlogEnd()
	c.linger()
	c.settle()
	stops(c.t, c.process)

	choice := [][]string{nil, {"--sink", "kafka"}, {"--sink", "file"}}[c.dice.IntN(3)]
	var plan string
	harness.Eventually(c.t, "the move", func() bool {
		args := slices.Concat([]string{"position", "set", back, "--yes", "-c", c.patientConfig()}, choice)
		result := harness.Run(c.t, c.Dir, args...)
		if result.Code != 0 { // The plan can be made before the stream's last commit is visible.
			mentions(c.t, result.Stderr, "try again")
		}
		plan = result.Stdout
		return result.Code == 0
	})
	steps, moved := plannedStep.FindAllStringSubmatch(plan, -1), c.seqs()
	if len(steps) == 0 {
		c.t.Fatalf("cannot read the plan:\n%s", plan)
	}
	for _, step := range steps {
		sink, notes := step[1], step[4]
		if !strings.Contains(notes, "REPEATS") || strings.Contains(notes, "SKIPS") {
			c.t.Fatalf("a rewind plans to do this:\n%s", plan)
		}
		c.ledger.rewinds[sink] = append(c.ledger.rewinds[sink], rewind{
			since: since[sink], movedAt: moved[sink], from: c.parsePosition(step[2]), to: c.parsePosition(step[3]),
			split: strings.Contains(notes, "part of the transaction"),
		})
	}
	c.restart()
	c.linger()
	c.restart()
	c.settle()
}

func (c *chaos) parsePosition(text string) change.Position {
	position, err := change.ParsePosition(text)
	must(c.t, err)
	return position
}

// reconfigure runs the stream for a while, and perhaps through an outage, with
// settings that must not alter what it delivers.
func (c *chaos) reconfigure() {
	c.awaitStreaming()
	sinks := c.Config["sinks"].([]harness.Keys)
	source, sink := maps.Clone(c.Source), maps.Clone(c.sink)
	changes := []func(){
		func() { c.sink["compression"] = []string{"zstd", "lz4", "gzip"}[c.dice.IntN(3)] },
		func() { c.sink["max_try_times"] = 2 },
		func() { c.sink["fallback"] = harness.Keys{"max_size": "64MiB"} },
		func() { c.Source["tables"] = []string{c.database + ".*s", c.database + ".checking"} },
		func() { c.sink["cuts"] = c.dice.IntN(2) == 0 },
		func() { c.Source["server_id"] = 1<<20 + c.dice.IntN(1<<20) },
		func() { c.Source["start"] = "earliest" },
		func() { c.Config["sinks"] = []harness.Keys{sinks[1], sinks[0]} },
		func() { c.Config["sinks"] = sinks[:1] },
	}
	for _, i := range c.dice.Perm(len(changes))[:3] {
		changes[i]()
	}
	c.restart()
	c.linger()
	if c.dice.IntN(2) == 0 {
		c.outage(c.link.cut, c.link.mend)
	}
	c.awaitStreaming()
	restore(c.Source, source)
	restore(c.sink, sink)
	c.Config["sinks"] = sinks
	c.restart()
}

func restore(keys, saved harness.Keys) {
	clear(keys)
	maps.Copy(keys, saved)
}

// removeLocalFiles removes what the runbook calls safe to remove while Kafka is up and the binlog
// is complete, after an outage that may have left part of a snapshot in the fallback.
func (c *chaos) removeLocalFiles() {
	c.settle()
	withSnapshot := c.dice.IntN(2) == 0
	if withSnapshot {
		c.process.Kill()
		c.command("snapshot", c.database+".accounts")
		c.snapshots++
		c.Config["snapshot"] = harness.Keys{"max_rows_per_second": 200}
		c.restart()
		c.awaitStreaming()
		c.linger()
	}
	c.link.cut()
	c.awaitInDump(c.process, c.fallbackDir(), c.mark())
	c.linger()
	c.process.Kill()
	c.link.mend()
	delete(c.Config, "snapshot")

	copied, fallback := c.stateFolder("sinks", "kafka", "kafka-checkpoint.json"), c.fallbackDir()
	for _, path := range [][]string{{copied}, {fallback}, {copied, fallback}}[c.dice.IntN(3)] {
		must(c.t, os.RemoveAll(path))
	}
	if withSnapshot { // The next snapshot is counted on its own, so this one has to end.
		c.CatchUp()
	}
	c.restart()
}

// limitProduce requires progress under a quota that the load exceeds several times over.
func (c *chaos) limitProduce() {
	c.settle()
	c.cluster.SetQuota(c.t, harness.ProduceQuota, 30_000)
	c.load.stop() // It would deadlock with this, which is twice what the broker lets through at once.
	c.sql.Exec("UPDATE accounts SET version = version + 1")
	note := c.mark()
	c.load = c.startLoad(c.dice.Uint64())
	c.linger()
	if c.dice.IntN(2) == 0 {
		c.restart()
	}
	c.await(c.process, note)
	c.cluster.RemoveQuota(c.t, harness.ProduceQuota)
}

// limitFetch requires a start under a quota that allows the state topic in fifteen seconds. The
// broker also counts the reads of the starts just before.
func (c *chaos) limitFetch() {
	segments, err := filepath.Glob(filepath.Join(c.broker.Dir(), "data", c.stateTopic()+"-0", "*.log"))
	must(c.t, err)
	var size int64
	for _, segment := range segments {
		if info, err := os.Stat(segment); err == nil { // compaction may have removed it
			size += info.Size()
		}
	}
	c.cluster.SetQuota(c.t, harness.FetchQuota, 2000+int(size/15))
	c.restart()
	c.settle()
	c.cluster.RemoveQuota(c.t, harness.FetchQuota)
}
