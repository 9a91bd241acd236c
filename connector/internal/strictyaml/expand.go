package strictyaml

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

// reference matches $$, ${NAME}, ${NAME:-default}, and ${ followed by anything else.
var reference = regexp.MustCompile(`\$\$|\$\{(?:([A-Za-z_]\w*)(:-[^}]*)?\})?`)

// expand replaces the variables in one value. That happens after parsing, so a
// variable cannot change the file's structure, and what it holds is not
// expanded again.
func (d *decoder) expand(text string, isURL bool) (string, error) {
	references := reference.FindAllStringSubmatchIndex(text, -1)
	credentialsEnd := -1
	if isURL {
		blanked := reference.ReplaceAllStringFunc(text, func(s string) string { return strings.Repeat("_", len(s)) })
		credentialsEnd = strings.LastIndexByte(blanked, '@')
	}
	var out strings.Builder
	var unset []string
	done := 0
	for _, at := range references {
		out.WriteString(text[done:at[0]])
		done = at[1]
		if text[at[0]:done] == "$$" {
			out.WriteByte('$')
			continue
		}
		if at[2] < 0 {
			return "", errors.New("write ${NAME} or ${NAME:-default} for a variable, and $$ for a dollar sign")
		}
		name := text[at[2]:at[3]]
		value, set := d.LookupEnv(name)
		if hasDefault := at[4] >= 0; hasDefault && value == "" {
			value = text[at[4]+len(":-") : at[5]]
		} else if !set {
			unset = append(unset, name)
		}
		d.expanded += len(value)
		if d.expanded > MaxSize {
			return "", fmt.Errorf("variables add more than %d MiB", MaxSize>>20)
		}
		// Escape a password even if the host was omitted, so that no part of it is parsed as the host.
		if done <= credentialsEnd && inCredentials(out.String()) || isURL && beforePassword.MatchString(out.String()) {
			value = strings.ReplaceAll(url.PathEscape(value), "@", "%40")
		}
		out.WriteString(value)
	}
	if unset != nil {
		return "", fmt.Errorf("the environment lacks %s: set it, or write ${%s:-default}", strings.Join(unset, " and "), unset[0])
	}
	expanded := out.String() + text[done:]
	if len(references) > 0 && strings.TrimSpace(expanded) == "" && !strings.Contains(text, ":-") {
		// An empty value would silently mean the default, such as all tables or no TLS.
		name := text[references[0][2]:references[0][3]]
		return "", fmt.Errorf("the variable %s is empty: set it, or write ${%[1]s:-} to allow that", name)
	}
	return expanded, nil
}

// beforePassword matches text that ends in a URL's scheme, user and colon.
var beforePassword = regexp.MustCompile(`\w://[^:/]*:$`)

// inCredentials reports whether the beginning of a URL has passed its scheme.
func inCredentials(beginning string) bool {
	return urlStart.MatchString(strings.TrimSpace(beginning))
}
