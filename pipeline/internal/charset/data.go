package charset

import (
	"iter"
	"strconv"
	"strings"
)

// These functions read text that is compiled in, so they panic on an error.

// records yields the remaining words of each line of data whose first word is key.
func records(data, key string) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		for line := range strings.Lines(data) {
			if rest, found := strings.CutPrefix(line, key+" "); found && !yield(strings.Fields(rest)) {
				return
			}
		}
	}
}

// numbers yields each number of a list such as "8,47-49".
func numbers(list string, base int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for span := range strings.SplitSeq(list, ",") {
			first, last, found := strings.Cut(span, "-")
			if !found {
				last = first
			}
			for n, end := number(first, base), number(last, base); n <= end; n++ {
				if !yield(n) {
					return
				}
			}
		}
	}
}

func number(digits string, base int) int {
	return int(must(strconv.ParseInt(digits, base, 32)))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic("charset: damaged built-in data: " + err.Error())
	}
	return value
}
