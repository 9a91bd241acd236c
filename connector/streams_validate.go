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

// jointFaults lists what is wrong with streams only together, or in a cluster.
// Origins say where each comes from.
func jointFaults(cluster string, configs []Config, origins []string) (faults problem.List) {
	if cluster != "" && !stream.IsSafeName(cluster) {
		faults.Add("cluster", errBadName)
	}
	var taken []resource
	for i, config := range configs {
		var its problem.List
		if cluster != "" {
			its = config.clusterFaults()
		}
		// With no source the file was probably unreadable, and all else is a default.
		if config.Source.URL != "" || len(config.Source.URLs) > 0 {
			wanted := config.resources(origins[i])
			for _, r := range wanted {
				clashes := func(other resource) bool { return r.clashes(other) && !r.isSiblings(other) }
				if at := slices.IndexFunc(taken, clashes); at >= 0 {
					its.Addf(r.key, "shares %s with %s: give each stream its own", r.what, taken[at].origin)
					if r.key == "name" {
						wanted[1].folder = "" // follows from the name
					}
				}
			}
			taken = append(taken, wanted...)
		}
		faults = append(faults, its.In(origins[i])...)
	}
	return faults.Distinct() // shards repeat those of their file
}

// resource is something that a stream must have to itself.
type resource struct {
	origin, key, what string
	// One of these identifies it. A folder ends with a separator.
	id, folder string
	shard      string
}

func (r resource) clashes(other resource) bool {
	if r.folder != "" && other.folder != "" {
		return strings.HasPrefix(r.folder, other.folder) || strings.HasPrefix(other.folder, r.folder)
	}
	return r.id != "" && r.id == other.id
}

// isSiblings reports whether other belongs to another shard of the same file. Those were
// compared when the file was validated.
func (r resource) isSiblings(other resource) bool {
	return r.origin == other.origin && r.shard != other.shard
}

// resources begins with the name and the state folder.
func (c Config) resources(origin string) []resource {
	all := []resource{
		named("name", fmt.Sprintf("the name %q", strings.ToLower(c.Name)), ""), // as some file systems compare
		folder("state_dir", filepath.Join(c.StateDir, c.Name, ".")),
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
			all = append(all, folder(key+".dir", sink.Dir))
		case *kafka.Config:
			all = append(all, folder(key+".fallback.dir", sink.Fallback.Dir))
			if sink.StateTopic != "" {
				all = append(all, named(key+".state_topic", "the topic "+sink.StateTopic, stream.BrokerSet(sink)))
			}
			if topic := sink.CutsTopic(c.Name); topic != "" { // only its shard tells whose a cut is
				all = append(all, named(key+".cuts.topic", "the cuts topic "+topic, stream.BrokerSet(sink)+" "+c.Shard.Name))
			}
			if sink.TransactionalID != "" {
				all = append(all, named(key+".transactional_id", "the transactional id "+sink.TransactionalID, stream.BrokerSet(sink)))
			}
		}
	}
	return all
}

// validateSharing finds sinks of one stream that would fence each other, or take
// each other's checkpoint for their own.
func (c Config) validateSharing(faults *problem.List) {
	all := c.sinkResources()
	for i, r := range all {
		if at := slices.IndexFunc(all[:i], r.clashes); at >= 0 {
			faults.Addf(r.key, "shares %s with %s: give each sink its own", r.what, all[at].key)
		}
	}
}

// named is a resource that its description identifies within a scope.
func named(key, what, scope string) resource {
	return resource{key: key, what: what, id: scope + " " + what}
}

// folder clashes with nothing if dir is not set.
func folder(key, dir string) resource {
	if dir == "" {
		return resource{}
	}
	return resource{key: key, what: "the directory " + dir, folder: realPath(dir) + string(filepath.Separator)}
}

// realPath resolves the links in as much of a path as exists.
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
