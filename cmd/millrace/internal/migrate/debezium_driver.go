package migrate

import (
	"regexp"
	"strings"
)

var (
	// driverOption matches what Debezium hands to its JDBC driver, whose options have no dots.
	driverOption = regexp.MustCompile(`^(?:database|driver)\.([A-Za-z][A-Za-z0-9]*)$`)
	// readsOtherwise matches, in lower case, the options under which the driver returns other values.
	readsOtherwise = keys(`tinyint1isbit transformedbitisboolean yearisdatetype zerodatetimebehavior padcharswithspace
		blobsarestrings treatmysqldatetimeastimestamp nodatetimestringsync sessionvariables`)
	securesDriver = regexp.MustCompile(`ssl|tls|certificate|keystore|truststore`)
)

// debeziumDriver handles the remaining JDBC options. Debezium reads the binlog without its driver,
// so they can change only the rows of a snapshot.
func (t *translation) debeziumDriver() {
	for _, key := range t.unused() {
		match := driverOption.FindStringSubmatch(key)
		if match == nil {
			continue
		}
		switch option := strings.ToLower(match[1]); {
		case readsOtherwise.MatchString(option):
			t.used[key] = true
			t.warn(printable(key) + " may have changed values in Debezium's snapshots. " +
				"Millrace's snapshots have the same values as its change events.")
		case securesDriver.MatchString(option) && !strings.EqualFold(t.values[key], "false"):
			t.used[key] = true
			t.warn(printable(key) + " is not carried over. Set up TLS to the server under source.tls.")
		default:
			t.drop(key)
		}
	}
}
