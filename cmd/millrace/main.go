// Millrace is a change data capture (CDC) connector. It reads a MySQL or MariaDB binlog and
// delivers every committed change to Kafka or to local files. See "millrace help".
package main

import "github.com/millrace-cdc/millrace/cmd/millrace/cli"

// version is set for a release, with -ldflags "-X main.version=v1.2.3".
var version string

func main() { cli.Main(version) }
