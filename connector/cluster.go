package connector

import (
	"context"
	"reflect"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-cdc/millrace/connector/internal/cluster"
	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/runner"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

// clusterFaults lists what ties a stream to one machine, or lets two owners write.
func (c Config) clusterFaults() (faults problem.List) {
	if address, _ := mysqlconn.ParseURL(c.Source.URL); address.Dir != "" {
		faults.Addf("source.url", "binlog files cannot move between the workers of a cluster: name a server")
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
				faults.Addf(key+".delivery", "a cluster needs exactly-once, whose transactions stop a stream's earlier owner")
			}
			if sink.Fallback.MaxSize > 0 && sink.Fallback != kafka.NewConfig().Fallback {
				faults.Addf(key+".fallback", "a cluster has no fallback, because files cannot move between workers: remove the key")
			}
		default:
			faults.Addf(key+".type", "a cluster has only kafka sinks, whose checkpoints every worker can read: run this stream without one")
		}
	}
	return faults
}

// runCluster joins once for each way in which the streams reach Kafka, since one
// login need not see another's topics.
func (s *Streams) runCluster(ctx context.Context, options RunOptions) error {
	var members [][]cluster.Stream
	for _, config := range s.Configs {
		w := &clusterStream{cluster: s.Cluster, config: config, options: options}
		w.show()
		defer w.idle(nil)
		stream := cluster.Stream{Name: config.Name, Sink: config.Sinks[0].(*kafka.Config), Run: w.run, Idle: w.idle}
		if i := slices.IndexFunc(members, func(its []cluster.Stream) bool { return sameAccess(its[0].Sink, stream.Sink) }); i >= 0 {
			members[i] = append(members[i], stream)
		} else {
			members = append(members, []cluster.Stream{stream})
		}
	}
	running, ctx := errgroup.WithContext(ctx)
	for _, streams := range members {
		running.Go(func() error { return cluster.Run(ctx, s.Cluster, streams, options.Log) })
	}
	return running.Wait()
}

func sameAccess(a, b *kafka.Config) bool {
	return brokerSet(a) == brokerSet(b) && reflect.DeepEqual(a.TLS, b.TLS) && reflect.DeepEqual(a.SASL, b.SASL)
}

// clusterStream is a stream that may be this worker's at times.
type clusterStream struct {
	cluster string
	config  Config
	options RunOptions
	// ended is set while the status shows the stream as starting, though it does not run.
	ended func(error)
	// absent says that the status does not show the stream.
	absent bool
}

func (c *clusterStream) run(ctx context.Context, whileOwner cluster.Guard) error {
	c.absent = false
	config := c.config
	config.Sinks = slices.Clone(config.Sinks)
	for i, sink := range config.Sinks {
		config.Sinks[i] = sink.(*kafka.Config).InCluster(c.cluster, whileOwner)
	}
	return Run(ctx, config, c.options)
}

// show keeps a worker that is not in the cluster from passing for a ready standby.
func (c *clusterStream) show() {
	c.ended = func(error) {}
	// What can fail here fails the stream's run too, which reports it.
	if spec, err := c.config.spec(quiet); err == nil {
		if ended, err := runner.Show(spec); err == nil {
			c.ended = ended
		}
	}
}

// idle puts the trouble in the status, or takes the stream out of it.
func (c *clusterStream) idle(trouble error) {
	if trouble == nil && c.absent {
		return
	}
	if c.ended == nil {
		c.show()
	}
	c.ended(trouble)
	c.ended, c.absent = nil, trouble == nil
}
