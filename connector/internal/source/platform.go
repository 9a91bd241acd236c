package source

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
)

// Platform is the managed service that runs a server, where that changes how the server behaves.
type Platform int

// The platforms. AmazonRDS includes Aurora.
const (
	SelfManaged Platform = iota
	AmazonRDS
	Azure
	AliyunRDS
)

// platformVariables are those that platformOf reads.
var platformVariables = []string{"version", "basedir", "aurora_version", "aad_auth_only", "rds_release_date"}

func platformOf(settings map[string]string) Platform {
	has := func(variable string) bool {
		_, found := settings[variable]
		return found
	}
	switch {
	case strings.HasPrefix(settings["basedir"], "/rdsdbbin/"), has("aurora_version"):
		return AmazonRDS
	case strings.Contains(settings["version"], "-azure"), has("aad_auth_only"):
		return Azure
	case has("rds_release_date"):
		return AliyunRDS
	}
	return SelfManaged
}

// Forever is the retention of a binlog that is kept until someone purges it.
const Forever = time.Duration(math.MaxInt64)

// Retention is how long a server keeps its binlog. Each managed service purges by its own rule.
type Retention struct {
	Platform Platform
	// Known is false if the platform's setting cannot be read by this user, or not through SQL.
	Known bool
	// Kept is 0 if files are purged as soon as possible.
	Kept time.Duration
}

// ReadRetention queries the server's retention. It leaves the connection unusable, because a CALL
// leaves a result unread.
func ReadRetention(c *mysqlconn.Conn) (Retention, error) {
	settings, err := c.Variables(append([]string{"binlog_expire_logs_auto_purge", "binlog_expire_logs_seconds", "expire_logs_days"},
		platformVariables...)...)
	if err != nil {
		return Retention{}, err
	}
	// Try the table behind Amazon's procedure first, for a user who may not execute the procedure.
	for _, query := range [...]string{"SELECT name, value FROM mysql.rds_configuration", "CALL mysql.rds_show_configuration()"} {
		rows, err := c.Query(query)
		if mysqlconn.IsLost(err) {
			return Retention{}, err
		}
		for _, row := range rows {
			if len(row) > 1 && row[0] == "binlog retention hours" {
				return Retention{Platform: AmazonRDS, Known: true, Kept: span(row[1], time.Hour)}, nil
			}
		}
	}
	r := Retention{Platform: platformOf(settings)}
	if r.Platform == AmazonRDS || r.Platform == AliyunRDS {
		return r, nil
	}
	r.Known, r.Kept = true, span(settings["binlog_expire_logs_seconds"], time.Second)
	if r.Platform == Azure {
		return r, nil
	}
	if r.Kept == 0 {
		r.Kept = span(settings["expire_logs_days"], 24*time.Hour)
	}
	if r.Kept == 0 || settings["binlog_expire_logs_auto_purge"] == "OFF" {
		r.Kept = Forever
	}
	return r, nil
}

// span returns count times unit, or 0 if count is not a number, such as NULL.
func span(count string, unit time.Duration) time.Duration {
	n, _ := strconv.ParseFloat(count, 64) // MariaDB has fractions of days
	return time.Duration(n * float64(unit))
}
