package integration_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// Eight shards of one file run on three workers under writes, through a rolling ALTER, two
// kills and a reload that adds a ninth.
func TestShardsOnACluster(t *testing.T) {
	t.Parallel()
	c := &shardedCluster{sharded: newSharded(t, harness.Keys{"tombstones": true, "key_include": []string{"database", "table"}}), running: map[string]*worker{}}
	var stopWrites []func()
	for i := range 8 {
		c.add(fmt.Sprint("s", i))
		stopWrites = append(stopWrites, c.write(fmt.Sprint("s", i)))
	}
	c.publish()
	c.join("a", "b", "c")
	c.settle()

	alter := func(shards ...string) {
		for _, shard := range shards {
			c.exec(shard, "ALTER TABLE t ADD note VARCHAR(9) AFTER id; UPDATE t SET note = 'altered'")
		}
	}
	alter("s0", "s1", "s2")
	c.undisturbed("a kill", func() {
		c.running["a"].Kill()
		delete(c.running, "a")
		alter("s3", "s4")
	})
	c.undisturbed("a kill and a join", func() {
		c.running["b"].Kill()
		alter("s5", "s6", "s7")
		c.join("a", "b")
	})

	c.add("s8")
	c.exec("s8", "INSERT INTO t VALUES (100, 0)")
	stopWrites = append(stopWrites, c.write("s8"))
	moved := c.undisturbed("the reload", func() {
		c.publish()
		for _, w := range c.running {
			w.Signal(syscall.SIGHUP)
		}
	})
	if moved != nil {
		t.Errorf("the reload has moved %v", moved)
	}

	equal := map[string]string{}
	for shard := range c.shards {
		equal[shard] = "equal"
	}
	c.expect(equal)
	for _, stop := range stopWrites {
		stop()
	}
	c.audit()
}

type shardedCluster struct {
	*sharded
	running map[string]*worker
	owners  map[string]*worker // by stream, as of the last settle
}

// write changes a few rows of a shard until it is stopped. All shards use the same ids.
func (c *shardedCluster) write(shard string) (stop func()) {
	conn := c.server.Connect(c.t, c.databases[shard])
	ctx, cancel := context.WithCancel(c.t.Context())
	var writing sync.WaitGroup
	writing.Go(func() {
		for tick := time.Tick(200 * time.Millisecond); ctx.Err() == nil; <-tick {
			statement := "INSERT INTO t (id, v) VALUES (%d, 0) ON DUPLICATE KEY UPDATE v = v + 1"
			if rand.N(5) == 0 {
				statement = "DELETE FROM t WHERE id = %d"
			}
			if err := conn.Try(fmt.Sprintf(statement, rand.N(5))); err != nil && ctx.Err() == nil {
				c.t.Error(err)
			}
		}
	})
	stop = func() {
		cancel()
		writing.Wait()
	}
	c.t.Cleanup(stop)
	return stop
}

func (c *shardedCluster) publish() { writeStreamFile(c.t, filepath.Join(c.Dir, "streams"), c.Config) }

func (c *shardedCluster) join(names ...string) {
	for _, name := range names {
		w := &worker{harness.Start(c.t, c.Dir, "run", "-c", "streams", "--cluster", c.Name, "--state-dir", name, "--log-format", "json"), name, c.Dir}
		c.running[name] = w
		c.t.Cleanup(func() {
			if c.t.Failed() {
				c.t.Logf("worker %s:\n%s", name, w.Log())
			}
		})
	}
}

// settle waits until the group is the running workers, and they stream even shares of the shards.
func (c *shardedCluster) settle() {
	admin := kadm.NewClient(harness.SharedKafka(c.t).Client(c.t))
	harness.Eventually(c.t, "the cluster to settle", func() bool {
		groups, _ := admin.DescribeGroups(c.t.Context(), "millrace."+c.Name) // on an error there are no members
		if group := groups["millrace."+c.Name]; group.State != "Stable" || len(group.Members) != len(c.running) {
			return false
		}
		c.owners = map[string]*worker{}
		for _, w := range c.running {
			assigned := w.assigned()
			for _, stream := range assigned {
				if c.owners[stream] != nil || !w.isStreaming(stream) {
					return false
				}
				c.owners[stream] = w
			}
			if len(assigned) < len(c.shards)/len(c.running) {
				return false
			}
		}
		return len(c.owners) == len(c.shards)
	})
}

// isStreaming reports whether the worker has begun to read the binlog since it last released the stream.
func (w *worker) isStreaming(stream string) bool {
	log := w.Log()
	last := func(msg string) int {
		found := regexp.MustCompile(`"msg":"`+msg+`".*"stream":"`+stream+`"`).FindAllStringIndex(log, -1)
		return append([][]int{{-1}}, found...)[len(found)][0]
	}
	return last("streaming") > last("released the stream")
}

// undisturbed requires that an event restarts no stream that stays with its worker, and returns the others.
func (c *shardedCluster) undisturbed(what string, event func()) (moved []string) {
	before, starts := c.owners, map[string]int{}
	for stream, owner := range before {
		starts[stream] = owner.starts(stream)
	}
	event()
	c.settle()
	for _, stream := range slices.Sorted(maps.Keys(before)) {
		if owner := c.owners[stream]; owner != before[stream] {
			moved = append(moved, stream)
		} else if owner.starts(stream) != starts[stream] {
			c.t.Errorf("after %s, %s started anew though it stayed with worker %s", what, stream, owner.name)
		}
	}
	return moved
}

// audit requires that each change begins where its key's last message ended, so that none is lost
// or repeated.
func (c *shardedCluster) audit() {
	type message struct {
		Op            string
		Before, After *struct{ V int }
		Source        struct{ Seq uint64 }
	}
	last := map[string]message{}
	for _, record := range harness.SharedKafka(c.t).ReadTopic(c.t, c.Name) {
		var m message
		if record.Value == nil {
			continue
		} else if err := json.Unmarshal(record.Value, &m); err != nil {
			c.t.Fatal(err)
		}
		earlier, seen := last[string(record.Key)]
		if seen && (m.Source.Seq <= earlier.Source.Seq || m.Op != "r" && !reflect.DeepEqual(m.Before, earlier.After)) {
			c.t.Errorf("%s: %s does not follow %+v at seq %d", record.Key, record.Value, earlier.After, earlier.Source.Seq)
		}
		last[string(record.Key)] = m
	}
	if len(last) <= len(c.shards) {
		c.t.Errorf("the topic has only %d keys", len(last))
	}
}
