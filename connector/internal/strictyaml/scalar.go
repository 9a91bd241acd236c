package strictyaml

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/timetext"
)

func setScalar(v reflect.Value, text string, at place) error {
	if key := fold(at.key); !strings.Contains(key, "password") && !strings.Contains(key, "secret") {
		text = strings.TrimSpace(text)
	}
	if text == "" && v.Kind() != reflect.String {
		return errors.New("the value is empty")
	}
	switch target := v.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return unmarshalText(target, text)
	case *time.Duration:
		return setDuration(target, text)
	}
	switch {
	case v.Kind() == reflect.String:
		return setString(v, text, at)
	case v.Kind() == reflect.Bool:
		return setBool(v, text)
	}
	return setNumber(v, strings.TrimSuffix(strings.ReplaceAll(text, "_", ""), ".0"))
}

// unmarshalText removes the quoted value from the type's own error message.
func unmarshalText(target encoding.TextUnmarshaler, text string) error {
	if err := target.UnmarshalText([]byte(text)); err != nil {
		return errors.New(quoted.ReplaceAllString(err.Error(), "the value"))
	}
	return nil
}

var pathKey = regexp.MustCompile(`(^|_)(dir|file)$`)

func setString(v reflect.Value, text string, at place) (err error) {
	if enum := at.tag.Get("enum"); enum != "" {
		text, err = choose(text, strings.Split(enum, ","))
	} else if strings.HasPrefix(text, "~/") && pathKey.MatchString(at.key) {
		var home string
		home, err = os.UserHomeDir()
		text = home + text[1:]
	}
	if err == nil {
		v.SetString(text)
	}
	return err
}

// choose returns the choice that matches text, in any letter case.
func choose(text string, choices []string) (string, error) {
	if i := slices.IndexFunc(choices, func(choice string) bool { return fold(choice) == fold(text) }); i >= 0 {
		return choices[i], nil
	}
	advice := "must be one of " + strings.Join(choices, ", ")
	if guess, near := nearest(fold(text), choices); near {
		advice += "; did you mean " + guess + "?"
	}
	return "", errors.New(advice)
}

func setBool(v reflect.Value, text string) error {
	switch fold(text) {
	case "true", "yes", "on", "1":
		v.SetBool(true)
	case "false", "no", "off", "0":
		v.SetBool(false)
	default:
		return errors.New("must be true or false")
	}
	return nil
}

// setNumber reads decimals only, so 010 is ten and not octal.
func setNumber(v reflect.Value, text string) error {
	bits := v.Type().Bits()
	switch {
	case v.CanInt():
		n, err := strconv.ParseInt(text, 10, bits)
		if errors.Is(err, strconv.ErrRange) {
			return errors.New("the number is out of range")
		} else if err != nil {
			return errors.New("must be a whole number")
		}
		v.SetInt(n)
	case v.CanUint():
		n, err := strconv.ParseUint(strings.TrimPrefix(text, "+"), 10, bits)
		if err != nil {
			return fmt.Errorf("must be a whole number from 0 to %d", uint64(math.MaxUint64)>>(64-bits))
		}
		v.SetUint(n)
	default:
		n, err := strconv.ParseFloat(text, bits)
		if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
			return errors.New("must be a number")
		}
		v.SetFloat(n)
	}
	return nil
}

func setDuration(target *time.Duration, text string) error {
	duration, err := timetext.ParseDuration(text)
	if err == nil {
		*target = duration
	}
	return err
}

var (
	regexpEnd = regexp.MustCompile(`/\s*(,|$)`)
	urlStart  = regexp.MustCompile(`^\w+://`)
	urlEnd    = regexp.MustCompile(`,\s*(\w+://|$)`)
)

// Split splits a list written as one string at its commas, except those inside a /regular
// expression/ or a URL's password. It drops empty items.
func Split(text string) []string {
	var items []string
	for text = strings.TrimSpace(text); text != ""; text = strings.TrimSpace(text) {
		end := strings.IndexByte(text, ',')
		if text[0] == '/' {
			end = -1
			if closing := regexpEnd.FindStringSubmatchIndex(text[1:]); closing != nil {
				end = 1 + closing[2]
			}
		} else if urlStart.MatchString(text) {
			end = -1
			if next := urlEnd.FindStringIndex(text); next != nil {
				end = next[0]
			}
		}
		if end < 0 {
			end = len(text)
		}
		if item := strings.TrimSpace(text[:end]); item != "" {
			items = append(items, item)
		}
		text = strings.TrimPrefix(text[end:], ",")
	}
	return items
}
