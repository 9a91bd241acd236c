package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/integration/peers"
)

// A contender is a program with its settings.
type contender struct {
	name  string
	start func(s *stage, j job) process
	// cold marks a JVM that must be restarted for each run. The first half of the rows warms it up
	// and is not measured.
	cold bool
	// peer marks Debezium, Canal and Maxwell, and released the binary of -release.
	peer, released bool
	// binary marks a format whose messages are only counted.
	binary bool
}

// A job is a part of the binlog to deliver, or a snapshot of the rows that this part wrote.
type job struct {
	part
	snapshot bool
	// released runs the binary of -release, and distant reaches the broker through the delaying proxy.
	released, distant bool
}

// A process is a running contender. It ends with its stage's test.
type process struct {
	pid int
	// check ends the test if the contender has failed.
	check func()
}

var (
	millraceJSON      = millrace("Millrace", nil, nil)
	millraceOneWorker = millrace("Millrace, one worker", harness.Keys{"workers": 1}, nil)
	millraceNoTx      = millrace("Millrace, at-least-once", nil, harness.Keys{"delivery": "at-least-once"})
	millraceDebezium  = millrace("Millrace, debezium-json", nil, harness.Keys{"format": "debezium-json", "debezium": harness.Keys{"context_headers": false}})
	millraceCanal     = millrace("Millrace, canal-json", nil, harness.Keys{"format": "canal-json"})
	millraceMaxwell   = millrace("Millrace, maxwell", nil, harness.Keys{"format": "maxwell"})
	millraceDistant   = millraceJSON.distant()

	release        = millraceJSON.release()
	releaseDistant = millraceDistant.release()

	// The harness's worker leaves schemas out, and stores offsets more often than Connect would.
	debeziumDefaults = debezium("Debezium, defaults", "defaults", peers.Properties{
		"key.converter": jsonConverter, "key.converter.schemas.enable": "true",
		"value.converter": jsonConverter, "value.converter.schemas.enable": "true",
	})
	debeziumTuned = debezium("Debezium, tuned", "tuned", peers.Properties{
		"max.batch.size": "8192", "max.queue.size": "32768", "poll.interval.ms": "50", "extended.headers.enabled": "false",
		"snapshot.max.threads":         "2",
		"producer.override.batch.size": "524288", "producer.override.linger.ms": "50", "producer.override.compression.type": "lz4",
	})
	// Debezium's two batching waits would count against it as latency.
	debeziumPrompt = debezium("Debezium, tuned for latency", "tuned", peers.Properties{
		"poll.interval.ms": "5", "extended.headers.enabled": "false", "producer.override.linger.ms": "0",
	})

	canal = contender{name: "Canal", cold: true, peer: true, start: func(s *stage, j job) process {
		feed := s.feed(j)
		feed.Properties = map[string]string{"canal.mq.canalBatchSize": "2048", "kafka.batch.size": "524288", "kafka.compression.type": "lz4"}
		return process{peers.StartCanal(s.t, feed).PID(), func() {}}
	}}
	maxwell = contender{name: "Maxwell", cold: true, peer: true, start: func(s *stage, j job) process {
		// Maxwell takes the producer's settings from a file only.
		feed, file := s.feed(j), filepath.Join(s.t.TempDir(), "maxwell.properties")
		must(s.t, os.WriteFile(file, []byte("kafka.batch.size=524288\nkafka.compression.type=lz4\nkafka.linger.ms=50\n"), 0o600))
		feed.Properties = map[string]string{"config": file}
		return process{peers.StartMaxwell(s.t, feed).PID(), func() {}}
	}}
)

const jsonConverter = "org.apache.kafka.connect.json.JsonConverter"

func millrace(name string, pipeline, sink harness.Keys) contender {
	return contender{name: name, start: func(s *stage, j job) process {
		stream := s.stream(j)
		maps.Copy(stream.Pipeline, pipeline)
		keys := s.addKafkaSink(stream)
		maps.Copy(keys, sink)
		if j.distant {
			keys["brokers"] = []string{s.kafka.Brokers[0].Detour.Addr}
		}
		if keys["format"] == "avro" {
			keys["avro"] = harness.Keys{"registry_url": harness.StartRegistry(s.t).URL}
		}
		if j.released {
			stream.Binary = s.release
		}
		return s.watched(stream.Start())
	}}
}

// release returns a Millrace contender with the binary of -release.
func (c contender) release() contender {
	c.released = true
	return c.variant(strings.Replace(c.name, "Millrace", "Release", 1), func(j *job) { j.released = true })
}

// distant returns a Millrace contender whose broker is a roundTrip away.
func (c contender) distant() contender {
	return c.variant(fmt.Sprintf("%s, %d ms away", c.name, roundTrip.Milliseconds()), func(j *job) { j.distant = true })
}

func (c contender) variant(name string, edit func(*job)) contender {
	start := c.start
	c.name, c.start = name, func(s *stage, j job) process {
		edit(&j)
		return start(s, j)
	}
	return c
}

// stream returns a stream at its defaults, with no sink yet.
func (s *stage) stream(j job) *harness.Stream {
	stream := harness.NewStream(s.t, s.server.MySQL, database+".*")
	if j.snapshot {
		stream.Source["start"] = "snapshot"
		return stream
	}
	// Without the file, a start in the past would first search the binlog for DDL.
	schema := filepath.Join(stream.Dir, "schema.sql")
	must(s.t, os.WriteFile(schema, []byte(s.schema()), 0o600))
	stream.Source["start"], stream.Source["schema_file"] = fmt.Sprintf("%s:%d", j.File, j.Offset), schema
	return stream
}

func (s *stage) addKafkaSink(stream *harness.Stream) harness.Keys {
	return stream.AddSink(harness.Keys{"type": "kafka", "brokers": s.kafka.Addrs, "topic": s.prefix + ".{database}.{table}"})
}

func (s *stage) watched(p *harness.Process) process {
	return process{p.PID(), func() {
		if !p.Running() {
			s.t.Fatal("millrace has exited")
		}
	}}
}

// A worker is a Kafka Connect that serves run after run, so that its code stays compiled.
type worker = peers.Connect

func startWorker(s *stage, lasting bool) *worker {
	t := s.t
	if lasting {
		t = s.root
	}
	return peers.StartConnect(t, s.kafka.Kafka, peers.ConnectOptions{FullSpeed: true, Worker: peers.Properties{"offset.flush.interval.ms": "60000"}})
}

// debezium runs on the named worker, or with no name on a new one.
func debezium(name, workerName string, tuning peers.Properties) contender {
	return contender{name: name, peer: true, start: func(s *stage, j job) process {
		w := s.workers[workerName]
		if w == nil {
			w = startWorker(s, workerName != "")
			if workerName != "" {
				s.workers[workerName] = w
			}
		}
		forgetPeak(s.t, w.PID())
		properties := peers.Properties{"topic.prefix": s.prefix, "database.include.list": database}
		maps.Copy(properties, tuning)
		offset := map[string]any{"file": j.File, "pos": j.Offset, "gtids": j.GTIDs}
		if j.snapshot {
			properties["snapshot.mode"], offset = "initial", nil
		}
		connector := harness.Name("connector")
		w.LaunchDebezium(connector, s.server.MySQL, properties, offset)
		if workerName != "" {
			s.t.Cleanup(func() { w.StopDebezium(connector) })
		}
		return process{w.PID(), func() {
			if trace := w.Failure(connector); trace != "" {
				s.t.Fatal(trace)
			}
		}}
	}}
}

func (s *stage) feed(j job) peers.Feed {
	return peers.Feed{
		Server: s.server.MySQL, Database: database, File: j.File, Offset: j.Offset, Kafka: s.kafka.Kafka, Topic: s.topics[0], FullSpeed: true,
	}
}
