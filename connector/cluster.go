package connector

import (
	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

// clusterProblems reports the settings that would tie a stream to one machine, or let two owners
// write at once.
func (c Config) clusterProblems() (problems problem.List) {
	if address, _ := mysqlconn.ParseURL(c.Source.URL); address.Dir != "" {
		problems.Addf("source.url", "a cluster cannot read binlog files, because files do not move between workers: "+
			"use a server")
	}
	if len(c.Sinks) == 0 {
		problems.Addf("sinks", "a cluster keeps its state in Kafka: add a sink of type kafka")
	}
	for i, sink := range c.Sinks {
		key := problem.Item("sinks", i)
		switch sink := sink.(type) {
		case nil:
		case *kafka.Config:
			if sink.Delivery == "at-least-once" {
				problems.Addf(key+".delivery", "a cluster needs exactly-once, whose Kafka transactions fence a stream's "+
					"previous owner")
			}
			if sink.Fallback.MaxSize > 0 && sink.Fallback != kafka.NewConfig().Fallback {
				problems.Addf(key+".fallback", "a cluster has no fallback, because files cannot move between workers: remove the key")
			}
		default:
			problems.Addf(key+".type", "a cluster supports only kafka sinks, whose checkpoints every worker can read: "+
				"run this stream outside the cluster")
		}
	}
	return problems
}
