package connector

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/sinks/filedump"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

// jointFaults lists what is wrong with streams only together, or in a cluster.
// Origins say where each comes from.
func jointFaults(cluster string, configs []Config, origins []string) (faults faultList) {
	if cluster != "" && !safeName.MatchString(cluster) {
		faults.add("cluster", errBadName)
	}
	var taken []resource
	for i, config := range configs {
		var its faultList
		if cluster != "" {
			its = config.clusterFaults()
		}
		// With no source the file was probably unreadable, and all else is a default.
		if config.Source.URL != "" || len(config.Source.URLs) > 0 {
			wanted := config.resources(origins[i])
			for _, r := range wanted {
				if at := slices.IndexFunc(taken, r.clashes); at >= 0 {
					its.addf(r.key, "shares %s with %s: give each stream its own", r.what, taken[at].origin)
					if r.key == "name" {
						wanted[1].folder = "" // follows from the name
					}
				}
			}
			taken = append(taken, wanted...)
		}
		faults = append(faults, its.in(origins[i])...)
	}
	return faults
}

// resource is something that a stream must have to itself.
type resource struct {
	origin, key, what string
	// One of these identifies it. A folder ends with a separator.
	id, folder string
}

func (r resource) clashes(other resource) bool {
	if r.folder != "" && other.folder != "" {
		return strings.HasPrefix(r.folder, other.folder) || strings.HasPrefix(other.folder, r.folder)
	}
	return r.id != "" && r.id == other.id
}

// resources begins with the name and the state folder.
func (c Config) resources(origin string) (all []resource) {
	add := func(key, what, scope string) {
		all = append(all, resource{origin: origin, key: key, what: what, id: scope + " " + what})
	}
	addFolder := func(key, dir string) {
		if dir != "" {
			all = append(all, resource{origin: origin, key: key, what: "the folder " + dir, folder: realPath(dir) + string(filepath.Separator)})
		}
	}
	add("name", fmt.Sprintf("the name %q", strings.ToLower(c.Name)), "") // as some file systems compare
	addFolder("state_dir", filepath.Join(c.StateDir, c.Name, "."))
	for _, url := range append([]string{c.Source.URL}, c.Source.URLs...) {
		if address, err := source.ParseURL(url); err == nil && address.Dir == "" && c.Source.ServerID != 0 {
			add("source.server_id", fmt.Sprintf("the id %d on %s", c.Source.ServerID, address.Host), "")
		}
	}
	for i, sink := range c.sinksOrStdout() {
		key := item("sinks", i)
		switch sink := sink.(type) {
		case *stdoutConfig:
			all = append(all, resource{origin: origin, key: "sinks", what: "standard output as its sink", id: "stdout"})
		case *filedump.Config:
			addFolder(key+".dir", sink.Dir)
		case *kafka.Config:
			addFolder(key+".fallback.dir", sink.Fallback.Dir)
			if sink.StateTopic != "" {
				add(key+".state_topic", "the topic "+sink.StateTopic, brokerSet(sink))
			}
			if sink.TransactionalID != "" {
				add(key+".transactional_id", "the transactional id "+sink.TransactionalID, brokerSet(sink))
			}
		}
	}
	return all
}

// brokerSet is the same for the same brokers in any order.
func brokerSet(sink *kafka.Config) string {
	brokers := strings.Fields(strings.ToLower(strings.ReplaceAll(strings.Join(sink.Brokers, " "), ",", " ")))
	slices.Sort(brokers)
	return strings.Join(brokers, ",")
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
