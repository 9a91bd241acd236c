package admin

import (
	"context"
	"fmt"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/sinks"
)

// checkURLs reports source.urls that are not replicas of one another. A stream reads one server at
// a time, so it would silently miss the changes on the others.
func checkURLs(ctx context.Context, spec *stream.Spec) (found sinks.Findings) {
	if len(spec.Addresses) < 2 {
		return nil
	}
	const fix = "list only one primary and its replicas in source.urls; to stream several primaries, " +
		"list each under `shards`"
	var addresses []mysqlconn.Address
	var lineages []source.Lineage
	for _, address := range spec.Addresses {
		lineage, known := lineageOf(ctx, spec, address)
		if !known {
			continue
		}
		for i, earlier := range lineages {
			switch pair := fmt.Sprintf("%s and %s", addresses[i], address); {
			case lineage.Unrelated(earlier):
				found.Fail("history", pair+" share no history: they have no transaction in common, and the stream would read only one of them", fix)
				return found
			case lineage.Forked(earlier):
				found.Fail("history", pair+" share no history any more: each has transactions that the other lacks, and neither is a replica", fix)
				return found
			}
		}
		addresses, lineages = append(addresses, address), append(lineages, lineage)
	}
	if len(lineages) == len(spec.Addresses) {
		found.Pass("history", "the servers share one history, judging by their GTIDs")
	}
	return found
}

// lineageOf ignores errors, which the server's own checks report.
func lineageOf(ctx context.Context, spec *stream.Spec, address mysqlconn.Address) (source.Lineage, bool) {
	src, err := source.Open(ctx, address, spec.Source)
	if err != nil {
		return source.Lineage{}, false
	}
	defer src.Close()
	lineage, known, err := src.Server.Lineage()
	return lineage, known && err == nil
}
