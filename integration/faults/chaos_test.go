package faults_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/millrace-cdc/millrace/integration/harness"
)

var (
	chaosSeed     = flag.Uint64("chaos.seed", 1, "seed of TestChaos; 0 draws one")
	chaosDuration = flag.Duration("chaos.duration", 15*time.Second, "how long TestChaos goes on breaking things")
	chaosFaults   = flag.String("chaos.faults", "", "a regular expression for the names of the faults that TestChaos may draw")
)

// chaos is a stream into Kafka and a dump, under load, with servers of its own.
// Between two faults everything is up, though the stream may not have noticed yet.
type chaos struct {
	*rig
	dice    *rand.Rand
	load    *load
	process *harness.Process

	// standby is nil once it has been promoted.
	primary, standby *harness.PrivateMySQL
	proxies          []*harness.Proxy
	cluster          *harness.PrivateKafka
	broker           *harness.Broker
	link             *link

	// preparedXAs counts the transactions that wait, whose binlog must not be purged.
	preparedXAs int
	snapshots   int
	ledger      ledger
	began       time.Time
	journal     []byte // a line for each fault
}

type fault struct {
	name   string
	weight int
	inject func(*chaos)
}

func faults() []fault {
	return append([]fault{
		{"kill -9", 8, (*chaos).restart},
		{"SIGTERM", 2, func(c *chaos) { c.awaitStreaming(); stops(c.t, c.process); c.restart() }},
		{"kill -9 and wipe the state", 3, func(c *chaos) { c.process.Kill(); c.wipeState(); c.restart() }},
		{"kill -9 inside a large transaction", 2, (*chaos).killInsideLargeTransaction},
		{"freeze until a successor runs", 2, (*chaos).replaceFrozenProcess},
		{"cut the source's connection", 3, func(c *chaos) { c.eachProxy((*harness.Proxy).Cut) }},
		{"leave the source's connection half open", 1, (*chaos).halfOpenSource},
		{"kill the source", 1, (*chaos).killSource},
		{"fail over", 1, (*chaos).promoteStandby},
		{"kill -9 during a snapshot", 2, (*chaos).killDuringSnapshot},
		{"move a column", 2, (*chaos).moveColumn},
		{"lose a commit's reply", 3, (*chaos).loseReply},
		{"cut Kafka off", 3, func(c *chaos) { c.outage(c.link.cut, c.link.mend) }},
		{"pause the broker", 2, func(c *chaos) { c.outage(c.broker.Pause, c.broker.Resume) }},
		{"kill the broker", 1, func(c *chaos) { c.outage(c.broker.Kill, func() { c.broker.Restart(c.t) }) }},
		{"purge behind the fallback", 2, (*chaos).purgeDuringOutage},
		{"prepare an XA transaction", 3, (*chaos).faultUnderPreparedXA},
	}, operatorActions()...)
}

func TestChaos(t *testing.T) {
	t.Parallel()
	seed := *chaosSeed
	for seed == 0 {
		seed = rand.Uint64N(1e9)
	}
	// The seed also picks the source, so that a range of seeds covers them all.
	flavours := allFlavours()
	f := flavours[seed%uint64(len(flavours))]
	t.Logf("seed %d, on %s", seed, f)

	c := newChaos(t, f, seed)
	for end := time.Now().Add(*chaosDuration); time.Now().Before(end); {
		c.injectOne()
	}
	c.load.stop()
	c.await(c.process, c.mark())
	stops(t, c.process)
	c.CatchUp()
	c.auditCuts()
	want := c.selected()
	for sink, messages := range map[string][]message{"kafka": c.inKafka(), "file": c.inDump(c.DumpDir)} {
		if err := c.ledger.audit(sink, messages, want); err != nil {
			t.Fatalf("sink %s, of %d messages: %v", sink, len(messages), err)
		}
		t.Logf("sink %s has %d messages, with %d repairs and the repeats of %d rewinds",
			sink, len(messages), len(c.ledger.drift), len(c.ledger.rewinds[sink]))
		copies := slices.DeleteFunc(messages, func(m message) bool { return m.Op != "r" })
		if count := countOf(copies, noteOf("accounts", -1)); count != c.snapshots { // that row is never deleted
			t.Errorf("sink %s has %d copies of a row from %d snapshots", sink, count, c.snapshots)
		}
	}
}

func newChaos(t *testing.T, f flavour, seed uint64) *chaos {
	t.Helper()
	c := &chaos{
		dice: rand.New(rand.NewPCG(seed, 0)), began: time.Now(),
		ledger: ledger{drift: map[rowKey]*row{}, rewinds: map[string][]rewind{}},
	}
	if f.gtids {
		c.primary, c.standby = f.startPair(t)
	} else {
		c.primary = f.start(t)
	}
	c.cluster = startBroker(t)
	c.broker, c.link = c.cluster.Brokers[0], linksToKafka(t, c.cluster.Kafka)[0]
	c.rig = newRig(t, c.primary.MySQL).toKafka(c.cluster.Kafka).impatient().toFile()
	c.sink["brokers"] = []string{c.link.addr}
	c.withBanks()
	c.keepOnFailure(fmt.Sprintf("chaos-%d-%s", seed, c.began.Format("20060102-150405")))

	// The standby is unreachable until it is promoted, or the stream would move there at each cut.
	var urls []string
	for _, server := range []*harness.PrivateMySQL{c.primary, c.standby} {
		if server != nil {
			proxy := harness.StartProxy(t, server.Addr)
			proxy.Refuse(server == c.standby)
			c.proxies, urls = append(c.proxies, proxy), append(urls, "mysql://root@"+proxy.Addr)
		}
	}
	delete(c.Source, "url")
	c.Source["urls"], c.Source["heartbeat"] = urls, "300ms"
	c.CatchUp()
	c.mark()
	c.openAccounts()
	c.load, c.process = c.startLoad(c.dice.Uint64()), c.Start()
	return c
}

// keepOnFailure copies the stream's directory, with its state, dump and logs, and each server's
// into integration/failures. Cleanups run in reverse order, so the streams have ended by then.
func (c *chaos) keepOnFailure(name string) {
	servers := map[string]*harness.PrivateMySQL{"primary": c.primary, "standby": c.standby}
	c.t.Cleanup(func() {
		if !c.t.Failed() {
			return
		}
		c.broker.Kill()
		dirs := map[string]string{"stream": c.Dir, "kafka": c.broker.Dir()}
		for role, server := range servers {
			if server != nil {
				server.Kill()
				dirs[role] = filepath.Dir(server.DataDir)
			}
		}
		kept := filepath.Join("..", "failures", name)
		must(c.t, os.MkdirAll(kept, 0o700))
		must(c.t, os.WriteFile(filepath.Join(kept, "faults.log"), fmt.Appendf(c.journal, "%+v\n", c.ledger), 0o600))
		for role, dir := range dirs {
			// os.CopyFS would stop at a server's socket.
			if output, err := exec.Command("cp", "-Rp", dir, filepath.Join(kept, role)).CombinedOutput(); err != nil {
				c.t.Logf("copy %s: %v: %s", dir, err, output)
			}
		}
		c.t.Logf("the state and the logs are in integration/failures/%s", name)
	})
}

func (c *chaos) injectOne() {
	chosen, err := regexp.Compile(*chaosFaults)
	must(c.t, err)
	var lots []fault
	for _, f := range faults() {
		if chosen.MatchString(f.name) {
			lots = append(lots, slices.Repeat([]fault{f}, f.weight)...)
		}
	}
	if len(lots) == 0 {
		c.t.Fatalf("no fault's name matches %q", *chaosFaults)
	}
	drawn := lots[c.dice.IntN(len(lots))]
	c.linger()
	c.t.Log(time.Now().Format(time.TimeOnly), drawn.name)
	c.journal = fmt.Appendln(c.journal, time.Now().Format(time.RFC3339Nano), drawn.name)
	drawn.inject(c)
}

// linger sleeps for a random time, so that faults land at all moments.
func (c *chaos) linger() { time.Sleep(time.Duration(c.dice.IntN(1000)) * time.Millisecond) }

func (c *chaos) awaitStreaming() { c.process.AwaitLog(c.t, "streaming") }

// settle waits until the stream has recovered from all faults so far.
func (c *chaos) settle() { c.await(c.process, c.mark()) }

func (c *chaos) restart() {
	if code := c.kill(); code > 0 {
		c.t.Fatalf("the stream had ended with exit code %d:\n%s", code, c.process.Log())
	}
	c.Pipeline["workers"], c.Pipeline["buffer"] = 1+c.dice.IntN(3), fmt.Sprint(256<<c.dice.IntN(8), "KiB")
	c.process = c.Start()
}

func (c *chaos) kill() int {
	c.process.Kill()
	return c.process.Wait()
}

func (c *chaos) eachProxy(do func(*harness.Proxy)) {
	for _, proxy := range c.proxies {
		do(proxy)
	}
}

func (c *chaos) killInsideLargeTransaction() {
	c.settle()
	note, insert := c.nextMark()
	c.load.stop() // it would deadlock with this
	c.link.cutAt(note)
	c.sql.Exec("BEGIN; " + book("checking", 0, bankRows, -1) + "; UPDATE accounts SET version = version + 1; " + insert +
		"; UPDATE accounts SET version = version + 1 WHERE id < 100; " + book("savings", 0, bankRows, 1) + "; COMMIT")
	c.load = c.startLoad(c.dice.Uint64())
	c.link.awaitCut(c.process)
	c.restart()
	c.link.mend()
}

// The two processes share only Kafka. The dump stays locked by the frozen one,
// so it falls behind and has to catch up afterwards.
func (c *chaos) replaceFrozenProcess() {
	c.settle()
	old, config := c.process, maps.Clone(c.Config)
	old.Pause()
	c.Config["state_dir"], c.Config["sinks"] = filepath.Join(c.Dir, harness.Name("successor")), []harness.Keys{c.sink}
	c.process = c.Start()
	c.awaitInKafka(c.process, c.mark())
	old.Resume()
	fails(c.t, old, "another process has taken over the stream")
	c.process.Kill()
	maps.Copy(c.Config, config)
	c.wipeState()
	c.restart()
}

func (c *chaos) halfOpenSource() {
	c.settle()
	c.eachProxy((*harness.Proxy).HalfOpen)
	c.settle()
	c.eachProxy((*harness.Proxy).Cut) // the server would hold on to its files
}

func (c *chaos) killSource() {
	c.primary.Kill()
	c.load.abandon()
	c.primary.Restart(c.t)
	c.use(c.primary.MySQL)
	c.load = c.startLoad(c.dice.Uint64())
	if c.standby != nil { // it would wait a minute before it tried again
		c.standby.Connect(c.t, "").Exec(dialect(c.server.Version, "STOP REPLICA; START REPLICA"))
	}
}

func (c *chaos) promoteStandby() {
	if c.standby == nil {
		return
	}
	c.load.stop()
	c.failOver(c.primary, c.standby)
	c.primary, c.standby = c.standby, nil
	c.proxies[1].Refuse(false)
	c.load = c.startLoad(c.dice.Uint64())
}

func (c *chaos) killDuringSnapshot() {
	c.settle()
	c.command("snapshot", c.database+".accounts", c.database+".savings")
	c.snapshots++
	c.linger()
	c.restart()
	c.linger()
	c.process.Kill()
	c.CatchUp()
	c.restart()
}

// A stream with a stale definition mistakes one column's values for the other's.
func (c *chaos) moveColumn() {
	c.sql.Exec("ALTER TABLE accounts MODIFY version INT NOT NULL " + []string{"FIRST", "AFTER id"}[c.dice.IntN(2)])
}

func (c *chaos) loseReply() {
	c.settle()
	note, insert := c.nextMark()
	c.link.cutAfterCommitOf(note)
	c.sql.Exec(insert)
	c.link.awaitCut(c.process)
	c.outage(func() {}, c.link.mend)
}

// outage runs an outage that may or may not last long enough for the fallback, with or without a restart.
func (c *chaos) outage(begin, end func()) {
	c.awaitStreaming() // with no local checkpoint, a start would wait for Kafka
	begin()
	c.linger()
	if c.dice.IntN(2) == 0 {
		c.restart()
	}
	if c.dice.IntN(2) == 0 {
		c.awaitInDump(c.process, c.fallbackDir(), c.mark())
	}
	end()
}

func (c *chaos) purgeDuringOutage() {
	if c.preparedXAs > 0 {
		return
	}
	c.outage(c.link.cut, func() {
		file, note := c.rotate(), c.mark()
		c.awaitInDump(c.process, c.fallbackDir(), note)
		c.awaitInDump(c.process, c.DumpDir, note)
		if c.standby != nil {
			c.standby.AwaitReplication(c.t, c.primary)
		}
		c.purgeTo(file)
		c.link.mend()
		c.linger()
		c.restart()
		c.settle() // until then the fallback is the only copy, and must not be wiped
	})
}

func (c *chaos) faultUnderPreparedXA() {
	c.marks++
	xid := c.prepareXA(inserts("orders", c.marks*1000, c.marks*1000+1+c.dice.IntN(500)))
	c.preparedXAs++
	c.injectOne()
	c.injectOne()
	c.preparedXAs--
	c.sql.Exec([]string{"XA COMMIT ", "XA COMMIT ", "XA ROLLBACK "}[c.dice.IntN(3)] + xid)
}
