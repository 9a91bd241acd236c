package canal

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // do not depend on the machine's zone database

	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

var offsetPattern = regexp.MustCompile(`^(?i:UTC|GMT)?([+-])(0?\d|1[0-8])(?::?([0-5]\d))?$`)

// LoadZone reads a zone's name, or an offset such as +08:00 or Java's GMT+8.
func LoadZone(name string) (*time.Location, error) {
	name = strings.TrimSpace(name)
	if parts := offsetPattern.FindStringSubmatch(name); parts != nil {
		hours, _ := strconv.Atoi(parts[1] + parts[2])
		minutes, _ := strconv.Atoi(parts[1] + "0" + parts[3])
		return time.FixedZone(name, hours*3600+minutes*60), nil
	}
	if strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("unknown time zone %q: write a case-sensitive name such as Asia/Shanghai, or an offset such as +08:00", name)
	}
	return zone, nil
}

// appendInZone appends a TIMESTAMP's text, which is in UTC, as it reads in zone.
func appendInZone(dst, text []byte, zone *time.Location) []byte {
	if !shifts(text, zone) {
		return append(dst, text...)
	}
	pair := func(i int) int { return int(text[i]-'0')*10 + int(text[i+1]-'0') }
	instant := time.Date(pair(0)*100+pair(2), time.Month(pair(5)), pair(8), pair(11), pair(14), pair(17), 0, time.UTC)
	return append(instant.In(zone).AppendFormat(dst, time.DateTime), text[len(time.DateTime):]...)
}

// shifts reports whether zone may change a TIMESTAMP's text.
func shifts(text []byte, zone *time.Location) bool {
	return zone != nil && zone != time.UTC && len(text) >= len(time.DateTime) && !format.IsZeroDate(text)
}
