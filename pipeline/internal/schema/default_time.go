package schema

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/lex"
)

// Zones is the server's CONVERT_TZ, for the zones that only it knows: SYSTEM and
// those with names. It returns "" if it cannot tell.
type Zones func(datetime, from, to string) string

// Ask makes the Tracker consult zones, which may be nil, about TIMESTAMP defaults.
func (t *Tracker) Ask(zones Zones) *Tracker {
	t.zones = zones
	return t
}

// moment is a date and a time of day. Unlike a time.Time it may have a month or day of zero.
type moment struct{ year, month, day, hour, minute, second, micros int }

func momentOf(t time.Time) moment {
	return moment{t.Year(), int(t.Month()), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond() / 1000}
}

func (m moment) in(zone *time.Location) time.Time {
	return time.Date(m.year, time.Month(m.month), m.day, m.hour, m.minute, m.second, m.micros*1000, zone)
}

func (m moment) text(c *change.Column) string {
	date := fmt.Sprintf("%04d-%02d-%02d", m.year, m.month, m.day)
	if c.Type == change.Date {
		return date
	}
	return date + " " + clockText(m.hour, m.minute, m.second, m.micros, c.Scale)
}

func clockText(hour, minute, second, micros, scale int) string {
	text := fmt.Sprintf("%02d:%02d:%02d.%06d", hour, minute, second, micros)
	return strings.TrimSuffix(text[:len(text)-6+min(max(scale, 0), 6)], ".")
}

// Both patterns of a date capture the year to the second, the fraction and the offset.
var (
	delimitedDate = regexp.MustCompile(`^(\d{1,4})[[:punct:]]+(\d\d?)[[:punct:]]+(\d\d?)` +
		`(?:[T\s[:punct:]]+(\d\d?)(?:[[:punct:]]+(\d\d?)(?:[[:punct:]]+(\d\d?)(?:\.(\d*))?([+-]\d\d:\d\d)?)?)?)?$`)
	compactDate = regexp.MustCompile(`^(\d\d|\d{4})(\d\d)(\d\d)(?:T?(\d\d)(\d\d)(\d\d))?(?:\.(\d*))?()$`)
	// These capture the sign, the days to the second, and the fraction.
	delimitedTime = regexp.MustCompile(`^(-?)(?:(\d{1,2}) +)?(\d{1,3})(?::(\d\d?)(?::(\d\d?))?)?(?:\.(\d*))?$`)
	compactTime   = regexp.MustCompile(`^(-?)()(\d{0,3}?)(\d{0,2}?)(\d{0,2})(?:\.(\d*))?$`)
)

func number(digits string) int {
	n, _ := strconv.Atoi(digits) // the patterns allow only a few digits, or none
	return n
}

// micros returns a fraction of a second as a column of some scale stores it, which may be a whole second.
func (s *session) micros(fraction string, scale int) int {
	rounds := s.MariaDB && s.mode&lex.RoundFractions != 0 || !s.MariaDB && s.mode&lex.TruncateFractions == 0
	digits, unit := fraction+"0000000", number("1000000"[:7-min(max(scale, 0), 6)])
	micros := number(digits[:6])
	if rounds && digits[6] >= '5' {
		micros++
	}
	if rounds {
		micros += unit / 2
	}
	return micros / unit * unit
}

func (s *session) dateText(c *change.Column, literal lex.Token) string {
	text := strings.TrimSpace(literal.Text)
	if strings.Trim(text, "0.") == "" {
		return moment{}.text(c)
	}
	if whole, _, _ := strings.Cut(text, "."); literal.Kind == lex.Number && len(whole) < 12 && len(whole) != 8 {
		text = strings.Repeat("0", (12-len(whole))%6) + text // a number has lost the zeros of a year such as 01
	}
	m, offset, ok := s.parseDate(text, c.Scale)
	if !ok {
		return literal.Text
	}
	const utc = "+00:00"
	own := cmp.Or(s.timeZone, utc)
	switch {
	case m.month == 0:
	case c.Type == change.Timestamp:
		m = s.convert(m, cmp.Or(offset, own), utc)
	case offset != "":
		m = s.convert(m, offset, own)
	}
	return m.text(c)
}

func (s *session) parseDate(text string, scale int) (m moment, offset string, ok bool) {
	parts := compactDate.FindStringSubmatch(text)
	if parts == nil {
		parts = delimitedDate.FindStringSubmatch(text)
	}
	if parts == nil {
		return m, "", false
	}
	m = moment{number(parts[1]), number(parts[2]), number(parts[3]), number(parts[4]), number(parts[5]), number(parts[6]), s.micros(parts[7], scale)}
	if len(parts[1]) == 2 && m != (moment{}) {
		m.year = 1970 + (m.year+30)%100
	}
	if m.micros == 1e6 {
		m = momentOf(m.in(time.UTC))
	}
	if s.mysqlSince(80019) { // the others ignore it
		offset = parts[8]
	}
	return m, offset, true
}

// convert leaves a moment unchanged if neither the server nor this machine knows a zone.
func (s *session) convert(m moment, from, to string) moment {
	isOffset := func(zone string) bool { return zone[0] == '+' || zone[0] == '-' }
	if s.zones != nil && (!isOffset(from) || !isOffset(to)) {
		if converted, _, ok := s.parseDate(s.zones(m.text(&change.Column{Scale: 6}), from, to), 6); ok {
			return converted
		}
	}
	if source, target := location(from), location(to); source != nil && target != nil {
		return momentOf(m.in(source).In(target))
	}
	return m
}

func location(zone string) *time.Location {
	if t, err := time.Parse("-07:00", zone); err == nil {
		_, seconds := t.Zone()
		return time.FixedZone(zone, seconds)
	}
	named, _ := time.LoadLocation(zone) // nil for SYSTEM
	return named
}

func (s *session) timeText(c *change.Column, text string) string {
	trimmed := strings.TrimSpace(text)
	parts := compactTime.FindStringSubmatch(trimmed)
	if parts == nil {
		parts = delimitedTime.FindStringSubmatch(trimmed)
	}
	if parts == nil {
		if m, _, ok := s.parseDate(trimmed, c.Scale); ok {
			return clockText(m.hour, m.minute, m.second, m.micros, c.Scale)
		}
		return text
	}
	sign, micros := parts[1], s.micros(parts[6], c.Scale)
	seconds := ((number(parts[2])*24+number(parts[3]))*60+number(parts[4]))*60 + number(parts[5]) + micros/1e6
	micros %= 1e6
	if seconds+micros == 0 {
		sign = ""
	}
	return sign + clockText(seconds/3600, seconds/60%60, seconds%60, micros, c.Scale)
}
