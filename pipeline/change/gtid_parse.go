package change

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	uuidPattern = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	tagPattern  = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,31}$`)
)

// ParseGTIDSet reads MySQL's "uuid:1-5:7:tag:1-3,uuid:1" or MariaDB's
// "0-1-42,1-2-7". White space and letter case do not matter.
func ParseGTIDSet(text string) (GTIDSet, error) {
	var set GTIDSet
	for item := range strings.SplitSeq(strings.ToLower(strings.Join(strings.Fields(text), "")), ",") {
		if item != "" && !set.addMySQL(item) && !set.addMariaDB(item) {
			return GTIDSet{}, fmt.Errorf("%.100q is neither MySQL's UUID:FIRST-LAST nor MariaDB's DOMAIN-SERVER-NUMBER", item)
		}
	}
	return set, nil
}

func (s *GTIDSet) addMySQL(item string) bool {
	uuid, parts, _ := strings.Cut(item, ":")
	if !uuidPattern.MatchString(uuid) {
		return false
	}
	source, complete := uuid, false
	for part := range strings.SplitSeq(parts, ":") {
		if tagPattern.MatchString(part) {
			source, complete = uuid+":"+part, false
			continue
		}
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 63)
		last, lastErr := strconv.ParseUint(to, 10, 63)
		if firstErr != nil || lastErr != nil || first == 0 || last < first {
			return false
		}
		s.add(source, 0, span{first, last})
		complete = true
	}
	return complete
}

func (s *GTIDSet) addMariaDB(item string) bool {
	parts := strings.Split(item, "-")
	if len(parts) != 3 {
		return false
	}
	domain, domainErr := strconv.ParseUint(parts[0], 10, 32)
	server, serverErr := strconv.ParseUint(parts[1], 10, 32)
	number, numberErr := strconv.ParseUint(parts[2], 10, 64)
	if domainErr != nil || serverErr != nil || numberErr != nil {
		return false
	}
	if number > 0 {
		s.add(strconv.FormatUint(domain, 10), uint32(server), span{1, number})
	}
	return true
}
