package connector

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/sinks/filedump"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

// jointProblems reports conflicts between streams, and settings that are invalid in a cluster.
// origins says where each configuration comes from.
func jointProblems(cluster string, configs []Config, origins []string) (problems problem.List) {
	if cluster != "" && !stream.IsSafeName(cluster) {
		problems.Add("cluster", errBadName)
	}
	var taken []resource
	for i, config := range configs {
		var its problem.List
		if cluster != "" {
			its = config.clusterProblems()
		}
		// With no source the file was probably unreadable, and every other key has its default.
		if config.Source.URL != "" || len(config.Source.URLs) > 0 {
			wanted := config.resources(origins[i])
			for _, r := range wanted {
				clashes := func(other resource) bool { return r.clashes(other) && !r.isSiblings(other) }
				if at := slices.IndexFunc(taken, clashes); at >= 0 {
					its.Addf(r.key, "shares %s with %s: give each stream its own", r.what, taken[at].origin)
					if r.key == "name" {
						wanted[1].dir = "" // the state directory follows from the name
					}
				}
			}
			taken = append(taken, wanted...)
		}
		problems = append(problems, its.In(origins[i])...)
	}
	return problems.Distinct() // shards repeat the errors of their file
}

// resource is something that a stream must not share.
type resource struct {
	origin, key, what string
	// One of id and dir identifies the resource. dir ends with a separator.
	id, dir string
	shard   string
}

func (r resource) clashes(other resource) bool {
	if r.dir != "" && other.dir != "" {
		return strings.HasPrefix(r.dir, other.dir) || strings.HasPrefix(other.dir, r.dir)
	}
	return r.id != "" && r.id == other.id
}

// isSiblings reports whether other belongs to another shard of the same file. Those were
// compared when the file was validated.
func (r resource) isSiblings(other resource) bool {
	return r.origin == other.origin && r.shard != other.shard
}

// resources lists the stream's resources, starting with its name and its state directory.
func (c Config) resources(origin string) []resource {
	all := []resource{
		named("name", fmt.Sprintf("the name %q", strings.ToLower(c.Name)), ""), // some file systems ignore case
		directory("state_dir", filepath.Join(c.StateDir, c.Name, ".")),
	}
	for _, url := range append([]string{c.Source.URL}, c.Source.URLs...) {
		if address, err := mysqlconn.ParseURL(url); err == nil && address.Dir == "" && c.Source.ServerID != 0 {
			all = append(all, named("source.server_id", fmt.Sprintf("the id %d on %s", c.Source.ServerID, address.Host), ""))
		}
	}
	all = append(all, c.sinkResources()...)
	for i := range all {
		all[i].origin, all[i].shard = origin, c.Shard.Name
	}
	return all
}

func (c Config) sinkResources() (all []resource) {
	for i, sink := range c.sinksOrStdout() {
		key := problem.Item("sinks", i)
		switch sink := sink.(type) {
		case *stream.StdoutConfig:
			if c.Shard.Name == "" { // a shard's messages can name their shard
				all = append(all, named("sinks", "standard output as its sink", ""))
			}
		case *filedump.Config:
			all = append(all, directory(key+".dir", sink.Dir))
		case *kafka.Config:
			all = append(all, directory(key+".fallback.dir", sink.Fallback.Dir))
			if sink.StateTopic != "" {
				all = append(all, named(key+".state_topic", "the topic "+sink.StateTopic, stream.BrokerSet(sink)))
			}
			if topic := sink.CutsTopic(c.Name); topic != "" { // a cut names its shard, but not its stream
				all = append(all, named(key+".cuts.topic", "the cuts topic "+topic, stream.BrokerSet(sink)+" "+c.Shard.Name))
			}
			if sink.TransactionalID != "" {
				all = append(all, named(key+".transactional_id", "the transactional id "+sink.TransactionalID, stream.BrokerSet(sink)))
			}
		}
	}
	return all
}

// validateSharing finds sinks of one stream that would fence each other, or mistake each other's
// checkpoint for their own.
func (c Config) validateSharing(problems *problem.List) {
	all := c.sinkResources()
	for i, r := range all {
		if at := slices.IndexFunc(all[:i], r.clashes); at >= 0 {
			problems.Addf(r.key, "shares %s with %s: give each sink its own", r.what, all[at].key)
		}
	}
}

// named returns a resource that is identified by its description within a scope.
func named(key, what, scope string) resource {
	return resource{key: key, what: what, id: scope + " " + what}
}

// directory returns the resource for a directory. If dir is not set, the resource clashes with nothing.
func directory(key, dir string) resource {
	if dir == "" {
		return resource{}
	}
	return resource{key: key, what: "the directory " + dir, dir: realPath(dir) + string(filepath.Separator)}
}

// realPath resolves the symbolic links in the existing part of a path.
func realPath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(realPath(parent), filepath.Base(path))
	}
	return path
}
