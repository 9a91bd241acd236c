package mysqlconn

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// Address says where a binlog is: on a server, or in a directory if Dir is set.
type Address struct {
	Host     string // with the port
	User     string
	Password string
	Dir      string
	// LowerCaseNames is the lower_case_table_names of Dir's server, or empty.
	LowerCaseNames string
}

// String omits the password.
func (a Address) String() string {
	if a.Dir != "" {
		return a.Dir
	}
	return a.Host
}

// LogValue hides the password from handlers that would print the fields.
func (a Address) LogValue() slog.Value { return slog.StringValue(a.String()) }

// ParseURL reads mysql://USER:PASSWORD@HOST:PORT or file://DIR. Its errors never quote the URL,
// which may hold a secret.
//
// It does not use net/url, which rejects pasted passwords that contain / # ? or @. The last @ ends
// the password, so only a % before two hex digits needs escaping.
func ParseURL(text string) (Address, error) {
	scheme, rest, found := strings.Cut(strings.TrimSpace(text), "://")
	scheme = strings.ToLower(scheme)
	switch {
	case found && scheme == "file" && rest != "":
		return parseDir(rest)
	case !found || scheme != "mysql" && scheme != "mariadb":
		return Address{}, errors.New("write mysql://USER:PASSWORD@HOST:PORT, or file://DIR for binlog files")
	}
	at := strings.LastIndexByte(rest, '@')
	if at < 0 {
		return Address{}, errors.New("the URL lacks a user or a host: write mysql://USER:PASSWORD@HOST:PORT")
	}
	user, password, _ := strings.Cut(rest[:at], ":")
	if user == "" {
		return Address{}, errors.New("the URL lacks a user: write mysql://USER:PASSWORD@HOST:PORT")
	}
	host, err := parseHost(strings.TrimSuffix(rest[at+1:], "/"))
	return Address{Host: host, User: unescape(user), Password: unescape(password)}, err
}

func parseDir(text string) (Address, error) {
	dir, query, found := strings.Cut(text, "?")
	value, named := strings.CutPrefix(strings.ToLower(query), "lower_case_table_names=")
	if dir == "" || found && (!named || value != "0" && value != "1" && value != "2") {
		return Address{}, errors.New("write file://DIR, optionally followed by ?lower_case_table_names=0, 1 or 2; " +
			"write a ? in the directory's name as %3F")
	}
	return Address{Dir: unescape(dir), LowerCaseNames: value}, nil
}

func parseHost(text string) (string, error) {
	if strings.ContainsAny(text, "/?#") {
		return "", errors.New("nothing may follow the port: the binlog covers the whole server, " +
			"and source.tables selects databases and tables")
	}
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port, err = net.SplitHostPort(text + ":3306")
	}
	if err != nil || !isHost(host) {
		return "", errors.New("the URL lacks a host: write mysql://USER:PASSWORD@HOST:PORT")
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return "", fmt.Errorf("the port must be a number from 1 to %d", 1<<16-1)
	}
	return net.JoinHostPort(host, port), nil
}

// hostName matches DNS labels, of which the last must not be a number.
var hostName = regexp.MustCompile(`^(\w[\w-]*\.)*(\d*[A-Za-z_]|\d+-)[\w-]*\.?$`)

// isHost reports whether text can be a host. If the host was omitted and the password contains an
// @, this keeps the password's tail from being looked up in DNS.
func isHost(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil || hostName.MatchString(text)
}

func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}
