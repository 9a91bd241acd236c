package condition

import (
	"bytes"
	"regexp"
	"strings"
)

// These validate each field as strictly as a column that allows invalid dates.
var (
	dateLiteral = regexp.MustCompile(`^\d{4}-(0?\d|1[0-2])-([0-2]?\d|3[01])([ T]([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,6})?)?)?$`)
	timeLiteral = regexp.MustCompile(`^-?\d{1,3}:[0-5]\d(:[0-5]\d(\.\d{1,6})?)?$`)
)

func (c *compiler) date(text string) node {
	if !dateLiteral.MatchString(strings.TrimSpace(text)) {
		return c.failf("%.40q is not a date: write '2024-01-31' or '2024-01-31 23:59:59.5' (in UTC for a TIMESTAMP)", text)
	}
	data := bytes.TrimSpace([]byte(text))
	return constant(dateKind, value{micros: dateMicros(data), data: data})
}

func (c *compiler) time(text string) node {
	if !timeLiteral.MatchString(strings.TrimSpace(text)) {
		return c.failf("%.40q is not a time: write '23:59:59'", text)
	}
	data := bytes.TrimSpace([]byte(text))
	return constant(timeKind, value{micros: timeMicros(data), data: data})
}

const microsPerDay = 24 * 60 * 60 * 1e6

// dateMicros counts as if every month had days 0 to 31 and every year months 0 to 12,
// because a column may hold such dates.
func dateMicros(text []byte) int64 {
	year, text := cutNumber(text)
	month, text := cutNumber(text)
	day, text := cutNumber(text)
	return ((year*13+month)*32+day)*microsPerDay + timeMicros(text)
}

func timeMicros(text []byte) int64 {
	text, negative := bytes.CutPrefix(text, []byte("-"))
	hours, text := cutNumber(text)
	minutes, text := cutNumber(text)
	seconds, text := cutNumber(text)
	micros, _ := cutNumber(text)
	for range len("999999") - len(text) {
		micros *= 10
	}
	micros += ((hours*60+minutes)*60 + seconds) * 1e6
	if negative {
		return -micros
	}
	return micros
}

// cutNumber reads the leading digits, and skips the separator after them.
func cutNumber(text []byte) (number int64, rest []byte) {
	for i, c := range text {
		if c < '0' || c > '9' {
			return number, text[i+1:]
		}
		number = number*10 + int64(c-'0')
	}
	return number, nil
}
