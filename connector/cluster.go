package connector

import (
	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

// clusterFaults lists what ties a stream to one machine, or lets two owners write.
func (c Config) clusterFaults() (faults problem.List) {
	if address, _ := mysqlconn.ParseURL(c.Source.URL); address.Dir != "" {
		faults.Addf("source.url", "a cluster cannot read binlog files, because files do not move between workers: "+
			"use a server")
	}
	if len(c.Sinks) == 0 {
		faults.Addf("sinks", "a cluster keeps its state in Kafka: add a sink of type kafka")
	}
	for i, sink := range c.Sinks {
		key := problem.Item("sinks", i)
		switch sink := sink.(type) {
		case nil:
		case *kafka.Config:
			if sink.Delivery == "at-least-once" {
				faults.Addf(key+".delivery", "a cluster needs exactly-once, whose Kafka transactions fence a stream's "+
					"previous owner")
			}
			if sink.Fallback.MaxSize > 0 && sink.Fallback != kafka.NewConfig().Fallback {
				faults.Addf(key+".fallback", "a cluster has no fallback, because files cannot move between workers: remove the key")
			}
		default:
			faults.Addf(key+".type", "a cluster supports only kafka sinks, whose checkpoints every worker can read: "+
				"run this stream outside the cluster")
		}
	}
	return faults
}
