package faults_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/millrace-cdc/millrace/integration/harness"
)

const (
	resyncColumns = "(id INT PRIMARY KEY, live INT NOT NULL, v DECIMAL(9,1) NOT NULL, secret INT, parent INT)"
	resyncFilter  = "live <> 0 AND v < 900"
	resyncKeys    = 300
)

// Only child is verified, so a repair cannot hide an error of the other tables' resyncs.
var resyncTables = []string{"child", "emptied", "parted", "swapped"}

// silentDDL has what each round can do to each table. # stands for the round's number.
var silentDDL = [][]string{
	{"DELETE FROM parent WHERE id % 5 = # % 5; INSERT IGNORE INTO parent SELECT id FROM ids WHERE id < 20"},
	{"TRUNCATE emptied", "DROP TABLE emptied; CREATE TABLE emptied " + resyncColumns},
	{
		"ALTER TABLE parted TRUNCATE PARTITION p1",
		"CREATE TABLE _spare " + resyncColumns + "; INSERT INTO _spare SELECT id, id % 3, #, 1, 1 FROM ids WHERE id % 6 = 0; " +
			"ALTER TABLE parted EXCHANGE PARTITION p0 WITH TABLE _spare; DROP TABLE _spare",
	},
	{
		"ALTER TABLE swapped DROP v, ADD v DECIMAL(9,1) NOT NULL DEFAULT #.5 AFTER live",
		"ALTER TABLE swapped DROP live, ADD live INT NOT NULL DEFAULT 1 AFTER id",
		"CREATE TABLE _new LIKE swapped; INSERT INTO _new SELECT id, (id + #) % 2, #, 1, 1 FROM ids WHERE id % 4 <> # % 4; " +
			"RENAME TABLE swapped TO _old, _new TO swapped; DROP TABLE _old",
	},
}

func TestAFilteredStreamThatResyncsAndRepairsItselfEqualsItsTables(t *testing.T) {
	eachShared(t, func(t *testing.T, server *harness.MySQL) {
		seed, rounds := uint64(15), 4
		if harness.Exhaustive() {
			seed, rounds = rand.Uint64(), 16
		}
		t.Logf("seed %d", seed)
		r, dice := newRig(t, server), rand.New(rand.NewPCG(seed, 0))
		kafka := r.toKafkaByLink()
		r.withSmallBatches()
		r.withResyncTables()
		r.sink["send_timeout"] = "1m"
		r.CatchUp()

		process, stop := r.run(), r.writeToResyncTables(seed)
		for round := range rounds {
			if round%4 == 1 {
				kafka.cut()
			}
			for _, choices := range silentDDL {
				r.sql.Exec(strings.ReplaceAll(choices[dice.IntN(len(choices))], "#", fmt.Sprint(round)))
			}
			switch note := r.mark(); round % 4 {
			case 0: // in the middle of the deletions
				process.AwaitLog(t, "msg=reading")
				time.Sleep(time.Duration(dice.IntN(300)) * time.Millisecond)
			case 1: // with the DDL only in the fallback
				r.awaitInDump(process, r.fallbackDir(), note)
			case 2: // with the DDL in Kafka, for a new machine
				r.awaitInKafka(process, note)
			case 3: // not at all, so that resyncs end under the writer
				r.command("wait", "--timeout", "5m")
				continue
			}
			process.Kill()
			if round%4 == 2 {
				r.wipeState()
			}
			// Only the runs that meet the outage give up on Kafka soon.
			r.sink["send_timeout"] = [...]string{"2s", "2s", "1m"}[round%4]
			process = r.run()
			kafka.mend()
		}
		stop()

		var differences string
		t.Cleanup(func() {
			if differences != "" {
				t.Log(differences)
			}
		})
		harness.Eventually(t, "the topic to equal the filtered tables", func() bool {
			differences = r.resyncDifferences()
			return differences == ""
		})
	})
}

func (r *rig) withResyncTables() {
	r.sql.Exec("CREATE TABLE ids (id INT PRIMARY KEY); CREATE TABLE parent LIKE ids; INSERT INTO ids VALUES (0)")
	for n := 1; n < resyncKeys; n *= 2 {
		r.sql.Exec("INSERT INTO ids SELECT id + ? FROM ids WHERE id + ? < ?", n, n, resyncKeys)
	}
	r.sql.Exec("INSERT INTO parent SELECT id FROM ids WHERE id < 20")
	var patterns []string
	for _, table := range resyncTables {
		r.sql.Exec("CREATE TABLE " + table + resyncColumns + "; INSERT INTO " + table + " SELECT id, id % 3, id, id, id % 20 FROM ids")
		patterns = append(patterns, r.database+"."+table)
	}
	r.sql.Exec("ALTER TABLE child ADD FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE; ALTER TABLE parted PARTITION BY HASH (id) PARTITIONS 2")
	maps.Copy(r.Source, harness.Keys{
		"start": "snapshot", "tables": append([]string{r.database + ".accounts", r.database + ".orders"}, patterns...),
		"filters":      []harness.Keys{{"tables": patterns, "where": resyncFilter}},
		"mask_columns": []harness.Keys{{"columns": []string{"*.secret"}}},
	})
	r.sink["rename_columns"], r.sink["key_include"] = harness.Keys{"v": "value"}, []string{"table"}
	r.Config["snapshot"], r.Config["verify"] = harness.Keys{"resync_after_ddl": true}, harness.Keys{"every": "3s", "tables": "*.child", "repair": true}
}

// writeToResyncTables brings keys back while their deletions are on the way. A statement may meet a table that is being replaced.
func (r *rig) writeToResyncTables(seed uint64) (stop func()) {
	sql, dice, done := r.server.Connect(r.t, r.database), rand.New(rand.NewPCG(seed, 1)), make(chan struct{})
	statements := []string{
		"REPLACE INTO %s SELECT id, (id + %[2]d) %% 3, %[2]d, id, id %% 20 FROM ids WHERE id %% 60 = %[2]d %% 60",
		"UPDATE %s SET v = v + 100 WHERE id %% 40 = %d %% 40",
		"UPDATE %s SET live = 1 - live WHERE id %% 50 = %d %% 50",
		"DELETE FROM %s WHERE id = %d",
		"UPDATE IGNORE %s SET id = 299 - id WHERE id = %d",
	}
	var writer sync.WaitGroup
	writer.Go(func() {
		// The writer tires, so that the stream catches up on any machine.
		for began := time.Now(); ; {
			select {
			case <-done:
				return
			case <-time.After(10*time.Millisecond + time.Since(began)/500):
			}
			_ = sql.Try(fmt.Sprintf(statements[dice.IntN(len(statements))], resyncTables[dice.IntN(len(resyncTables))], dice.IntN(resyncKeys)))
		}
	})
	stop = sync.OnceFunc(func() {
		close(done)
		writer.Wait()
	})
	r.t.Cleanup(stop)
	return stop
}

// resyncDifferences compares the topic with SELECT. Table emptied never gains a row
// silently, so a change to a row that the topic lacks shows a wrong deletion.
func (r *rig) resyncDifferences() (differences string) {
	type row struct {
		ID, Live int
		Value    json.RawMessage
		Secret   *int
	}
	folded := map[string]string{}
	for _, record := range r.kafka.ReadTopic(r.t, r.Name) {
		var m struct {
			Op            string
			Before, After *row
			Source        struct{ Table string }
		}
		must(r.t, json.Unmarshal(record.Value, &m))
		key := string(record.Key)
		if m.Source.Table == "emptied" && m.Before != nil && folded[key] == "" {
			r.t.Fatalf("a change follows the deletion of its row: %s", record.Value)
		}
		if m.After == nil {
			delete(folded, key)
		} else if slices.Contains(resyncTables, m.Source.Table) {
			folded[key] = fmt.Sprint(m.Source.Table, " ", m.After.ID, m.After.Live, " ", strings.Trim(string(m.After.Value), `"`), " ", m.After.Secret)
		}
	}
	surplus := map[string]bool{}
	for _, text := range folded {
		surplus[text] = true
	}
	for _, table := range resyncTables {
		for _, cells := range r.sql.Rows("SELECT CONCAT_WS(' ', id, live, v, '<nil>') FROM " + table + " WHERE " + resyncFilter) {
			if text := table + " " + cells[0].String; surplus[text] {
				delete(surplus, text)
			} else {
				differences += "the topic lacks " + text + "\n"
			}
		}
	}
	for text := range surplus {
		differences += "the table lacks " + text + "\n"
	}
	return differences
}
