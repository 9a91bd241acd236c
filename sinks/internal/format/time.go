package format

import "time"

// Lengths of a date's text and of a day.
const (
	DateLength    = len("2006-01-02")
	secondsPerDay = 24 * 60 * 60
	MicrosPerDay  = secondsPerDay * 1_000_000
)

// DaysSinceEpoch reads the date with which text begins. It returns false for the
// invalid dates that MySQL can store, such as 0000-00-00 and 2021-02-31.
func DaysSinceEpoch(text []byte) (days int64, ok bool) {
	if len(text) < DateLength {
		return 0, false
	}
	pair := func(at int) int { return int(text[at]-'0')*10 + int(text[at+1]-'0') }
	year, month, day := pair(0)*100+pair(2), pair(5), pair(8)
	date := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	return date.Unix() / secondsPerDay, 1 <= month && month <= 12 && day >= 1 && (day <= 28 || date.Day() == day)
}

// SpanMicros reads a TIME such as -838:59:59.5, or what follows a date.
func SpanMicros(text []byte) int64 {
	var whole, part, fraction int64
	sign, place := int64(1), int64(0) // place is that of the fraction's next digit
	for _, c := range text {
		switch {
		case c == '-':
			sign = -1
		case c == ':':
			whole, part = (whole+part)*60, 0
		case c == '.':
			place = 100_000
		case c < '0':
		case place == 0:
			part = part*10 + int64(c-'0')
		default:
			fraction += place * int64(c-'0')
			place /= 10
		}
	}
	return sign * ((whole+part)*1_000_000 + fraction)
}

// UnixMilli reads a DATETIME or TIMESTAMP as UTC, if DaysSinceEpoch can.
func UnixMilli(text []byte) (millis int64, ok bool) {
	days, ok := DaysSinceEpoch(text)
	if !ok {
		return 0, false
	}
	return days*MicrosPerDay/1000 + SpanMicros(text[DateLength:])/1000, true
}
